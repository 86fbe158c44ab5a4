/** The files of a sandbox. */
import { platform } from '#platform'
import type { Bytes } from './bytes.js'
import { hasCode, invalid } from './codes.js'
import { follow } from './events.js'
import type { CopyOptions } from './platform.js'
import { linkedController } from './retry.js'
import type { Transport } from './transport.js'
import type { Cancellable, Change, Data, Entry } from './types.js'
import { Encoded } from './urls.js'

/** A path, or an entry of a listing, which also reaches a file whose name is not UTF-8. */
export type GuestPath = string | Pick<Entry, 'path' | 'pathEncoded'>

export interface FileOptions extends Cancellable {
  /** The guest's user to act as, who also owns a new file. By default root, in any template. */
  user?: string
}

export interface ReadOptions extends FileOptions {
  offset?: number
  length?: number
}

/** A number such as 0o644, or its octal digits as text. */
export type Mode = number | string

export interface WriteOptions extends FileOptions {
  mode?: Mode
  /** Write in place, from this byte. */
  offset?: number
  append?: boolean
}

export interface ArchiveOptions extends CopyOptions {
  /** After the archive's last zero byte, send a line for each file that is missing or not whole. */
  report?: boolean
}

/** It holds a connection until it is closed, or until a loop over it ends. */
export interface Watch extends AsyncIterable<Change>, AsyncDisposable {
  close(): Promise<void>
}

function locate(path: GuestPath): string | Encoded {
  if (typeof path === 'string') return path
  if (typeof (path as Partial<Entry> | undefined)?.path !== 'string')
    throw invalid('a path must be text, or an entry of a listing')
  return path.pathEncoded ? new Encoded(path.pathEncoded) : path.path
}

function octal(mode: Mode): string {
  return typeof mode === 'number' ? mode.toString(8) : mode
}

function range({ offset, length }: ReadOptions): string | undefined {
  if (offset === undefined && length === undefined) return undefined
  const first = offset ?? 0
  if (![first, (length ?? 1) - 1].every((each) => Number.isSafeInteger(each) && each >= 0))
    throw invalid('offset must be a whole number from 0, and length one from 1')
  return `bytes=${first}-${length === undefined ? '' : first + length - 1}`
}

/** A relative path starts at the user's home. */
export class Files {
  readonly #transport: Transport
  readonly #id: string

  constructor(transport: Transport, id: string) {
    this.#transport = transport
    this.#id = id
  }

  #call<More extends object>(path: GuestPath, { user, signal }: FileOptions, more: More) {
    return { path: { id: this.#id }, query: { path: locate(path), user, ...more }, signal }
  }

  /** For a file of any size: only the piece in hand is in memory. */
  async stream(path: GuestPath, options: ReadOptions = {}): Promise<ReadableStream<Uint8Array>> {
    const call = { ...this.#call(path, options, {}), headers: { Range: range(options) } }
    return this.#transport.stream('GET /sandboxes/{id}/files', call)
  }

  async readBytes(path: GuestPath, options: ReadOptions = {}): Promise<Bytes> {
    const call = { ...this.#call(path, options, {}), headers: { Range: range(options) } }
    return this.#transport.bytes('GET /sandboxes/{id}/files', call)
  }

  /** Decodes UTF-8, and drops a byte order mark. */
  async readText(path: GuestPath, options: ReadOptions = {}): Promise<string> {
    return new TextDecoder().decode(await this.readBytes(path, options))
  }

  /** Makes missing directories. Without `offset` or `append`, it replaces the file in one step. */
  async write(path: GuestPath, data: Data, options: WriteOptions = {}): Promise<Entry> {
    const { mode, offset, append } = options
    const more = { mode: mode === undefined ? undefined : octal(mode), offset, append }
    const call = { ...this.#call(path, options, more), data }
    return this.#transport.json('PUT /sandboxes/{id}/files', call)
  }

  /** It does not follow a link. */
  async stat(path: GuestPath, options: FileOptions = {}): Promise<Entry> {
    return this.#transport.json('GET /sandboxes/{id}/files/stat', this.#call(path, options, {}))
  }

  async exists(path: GuestPath, options: FileOptions = {}): Promise<boolean> {
    try {
      await this.stat(path, options)
      return true
    } catch (error) {
      if (hasCode(error, 'file_not_found')) return false
      throw error
    }
  }

  /** A `depth` of 0 is the whole tree. */
  async list(path: GuestPath, options: FileOptions & { depth?: number } = {}): Promise<Entry[]> {
    const call = this.#call(path, options, { depth: options.depth })
    return (await this.#transport.json('GET /sandboxes/{id}/files/list', call)).entries
  }

  /** Makes the directories above it too. */
  async mkdir(path: GuestPath, options: FileOptions & { mode?: Mode } = {}): Promise<Entry> {
    const mode = options.mode === undefined ? undefined : octal(options.mode)
    const call = this.#call(path, options, { mode })
    return this.#transport.json('POST /sandboxes/{id}/files/mkdir', call)
  }

  async move(path: GuestPath, to: GuestPath, options: FileOptions = {}): Promise<Entry> {
    const call = this.#call(path, options, { to: locate(to) })
    return this.#transport.json('POST /sandboxes/{id}/files/move', call)
  }

  /** Makes a link at `path` that points to `target`. */
  async symlink(path: GuestPath, target: string, options: FileOptions = {}): Promise<Entry> {
    const call = this.#call(path, options, { target })
    return this.#transport.json('POST /sandboxes/{id}/files/symlink', call)
  }

  async chmod(path: GuestPath, mode: Mode, options: FileOptions = {}): Promise<Entry> {
    const call = { ...this.#call(path, options, { mode: octal(mode) }), repeatable: true }
    return this.#transport.json('POST /sandboxes/{id}/files/chmod', call)
  }

  async remove(
    path: GuestPath,
    options: FileOptions & { recursive?: boolean } = {},
  ): Promise<void> {
    const call = this.#call(path, options, { recursive: options.recursive })
    await this.#transport.send('DELETE /sandboxes/{id}/files', call)
  }

  /** Resolves once the guest is watching. After a dropped connection comes an `overflow`. */
  async watch(
    path: GuestPath,
    options: FileOptions & { recursive?: boolean } = {},
  ): Promise<Watch> {
    const call = this.#call(path, options, { recursive: options.recursive })
    const closing = linkedController(options.signal)
    const { signal } = closing
    const open = () => this.#transport.open('GET /sandboxes/{id}/files/watch', { ...call, signal })
    const events = follow<{ ready: unknown; change: Change }>(this.#transport, { open, signal })
    await events.next().catch((error: unknown) => {
      closing.abort()
      throw error
    })

    async function* changes(): AsyncGenerator<Change> {
      try {
        for await (const event of events)
          if (event.name === 'change') yield event.data
          else yield { kind: 'overflow', path: typeof path === 'string' ? path : path.path }
      } catch (error) {
        if (!signal.aborted || options.signal?.aborted) throw error
      } finally {
        closing.abort()
      }
    }
    const close = async () => {
      closing.abort()
      await events.return()
    }
    return { [Symbol.asyncIterator]: changes, close, [Symbol.asyncDispose]: close }
  }

  /** A tree as tar. The guest has written it, so unpack it with care, or use `download`. */
  async readArchive(
    path: GuestPath,
    options: ArchiveOptions = {},
  ): Promise<ReadableStream<Uint8Array>> {
    const exclude = excluded(options).join('\n') || undefined
    const call = this.#call(path, options, { exclude, report: options.report })
    return this.#transport.stream('GET /sandboxes/{id}/files/archive', call)
  }

  /** Unpacks uncompressed tar below the path. */
  async writeArchive(path: GuestPath, data: Data, options: FileOptions = {}): Promise<void> {
    const call = { ...this.#call(path, options, {}), data }
    await this.#transport.send('PUT /sandboxes/{id}/files/archive', call)
  }

  /** Node only: copies a file or a tree in. `remote` is the copy's own path. Links stay links. */
  async upload(local: string, remote: string, options: CopyOptions = {}): Promise<void> {
    await (await platform.disk()).upload(this, local, remote, options)
  }

  /**
   * Node only: copies a file or a tree out. `local` is the copy's own path. It trusts nothing from
   * the guest. If it leaves something out, it copies the rest and throws IncompleteCopy.
   */
  async download(remote: string, local: string, options: CopyOptions = {}): Promise<void> {
    await (await platform.disk()).download(this, remote, local, options)
  }
}

export function excluded({ exclude = [] }: CopyOptions): readonly string[] {
  if (!Array.isArray(exclude satisfies unknown) || exclude.some((each) => /^$|\n/.test(each)))
    throw invalid('exclude must be an array of patterns, each of one line')
  return exclude
}
