/** Writes one file that a guest has sent. */
import { open, rename, rm } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { randomHex } from '../bytes.js'
import { errorFor } from '../codes.js'

const BLOCK = 512
const ZEROS = Buffer.alloc(1 << 20)
const EXTENTS_MAX = 1 << 20

/** Bytes and where in the file they go. */
export type Extent = [offset: number, bytes: Uint8Array]

export interface Attributes {
  mode: number
  modified: Date
  /** The least size. A file may end in a hole. */
  size?: number
}

export function temporaryBeside(path: string): string {
  return join(dirname(path), `.bulkhead-${randomHex()}`)
}

/** The file gets its name only once it is whole, and so replaces a link without following it. */
export async function placeFile(
  path: string,
  extents: AsyncIterable<Extent>,
  { mode, modified, size = 0 }: Attributes,
): Promise<void> {
  const temporary = temporaryBeside(path)
  // Never setuid, setgid or sticky. The umask applies too.
  const file = await open(temporary, 'wx', mode & 0o777)
  try {
    for await (const [offset, bytes] of extents) {
      size = Math.max(size, offset + bytes.length)
      if (ZEROS.subarray(0, bytes.length).equals(bytes)) continue
      for (let done = 0; done < bytes.length;)
        done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten
    }
    await file.truncate(size)
    if (!Number.isNaN(modified.getTime())) await file.utimes(new Date(), modified)
    await file.close()
    await rename(temporary, path)
  } catch (error) {
    await file.close()
    await rm(temporary, { force: true })
    throw error
  }
}

/** It calls `onExcess`, and stops, if there is more than `most`. */
export async function* plain(
  pieces: AsyncIterable<Uint8Array>,
  most = Infinity,
  onExcess?: () => void,
): AsyncGenerator<Extent> {
  let offset = 0
  for await (const piece of pieces) {
    yield [offset, piece.subarray(0, Math.min(piece.length, most - offset))]
    offset += piece.length
    if (offset > most) {
      onExcess?.()
      return
    }
  }
}

/**
 * GNU's sparse format 1.0, which tar-stream leaves as it is: lines with the number of extents and
 * with each one's offset and length, padded to a block, and then the extents' bytes.
 */
export async function* sparse(
  pieces: AsyncIterable<Uint8Array>,
  size: number,
): AsyncGenerator<Extent> {
  const broken = () => errorFor('guest_failed', 'the sandbox sent a broken map of a sparse file')
  const numbers: number[] = []
  const mapped = () => numbers.length > 2 * (numbers[0] ?? Infinity)
  let [digits, mapBytes, next, offset, left] = ['', 0, 1, 0, 0]

  if (!Number.isSafeInteger(size) || size < 0) throw broken()
  for await (const piece of pieces) {
    let at = 0
    for (; at < piece.length && !(mapped() && mapBytes % BLOCK === 0); at++, mapBytes++) {
      if (mapped()) continue
      digits += String.fromCharCode(piece[at] ?? 0)
      if (!/^\d{1,15}\n?$/.test(digits) || (numbers[0] ?? 0) > EXTENTS_MAX) throw broken()
      if (!digits.endsWith('\n')) continue
      numbers.push(Number(digits))
      digits = ''
    }
    while (at < piece.length) {
      if (left === 0) {
        offset = numbers[next++] ?? Infinity
        left = numbers[next++] ?? 0
        if (offset + left > size) throw broken()
      }
      const bytes = piece.subarray(at, at + Math.min(left, piece.length))
      yield [offset, bytes]
      at += bytes.length
      offset += bytes.length
      left -= bytes.length
    }
  }
  if (!mapped() || left > 0) throw broken()
}
