/** Saves bytes as a file. */
import { bytes } from '../text/format'

/** The browser keeps the whole file before it saves it, and a guest can send without end. */
const DOWNLOAD_BYTES_MAX = 2 ** 30

/** With this type no browser renders it, even if someone opens its address. */
export function save(name: string, parts: BlobPart[]): void {
  const link = document.createElement('a')
  link.href = URL.createObjectURL(new Blob(parts, { type: 'application/octet-stream' }))
  link.download = name
  link.click()
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000)
}

export function checkDownloadSize(size: number): void {
  if (size > DOWNLOAD_BYTES_MAX)
    throw new Error(
      `the console downloads up to ${bytes(DOWNLOAD_BYTES_MAX)}; use \`bulkhead cp\` for more`,
    )
}

export async function saveStream(name: string, stream: ReadableStream<Uint8Array>): Promise<void> {
  const [reader, parts] = [stream.getReader(), [] as Blob[]]
  try {
    for (let size = 0, next; !(next = await reader.read()).done;) {
      checkDownloadSize((size += next.value.length))
      parts.push(new Blob([next.value as BlobPart]))
    }
  } finally {
    void reader.cancel().catch(() => undefined)
  }
  save(name, parts)
}
