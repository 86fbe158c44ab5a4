/** Reads the small text files that people write. */
import { readFileSync } from 'node:fs'
import { errorFor, invalid } from '../codes.js'

export function readBytes(path: string): Buffer {
  try {
    return readFileSync(path)
  } catch (cause) {
    throw errorFor('invalid_argument', `cannot read ${path}: ${(cause as Error).message}`, {
      cause,
    })
  }
}

/** Like the CLI, it takes UTF-8, or UTF-16 with a byte order mark. */
export function decodeText(bytes: Buffer, path: string): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)] ?? 'utf-8'
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes)
  } catch {
    throw invalid(`${path} is not UTF-8; save it as that`)
  }
}

export function readText(path: string): string {
  return decodeText(readBytes(path), path)
}
