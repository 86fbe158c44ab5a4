/** Walks a local tree, and packs it as tar. */
import dockerignore from '@balena/dockerignore'
import { createReadStream, type Stats } from 'node:fs'
import { lstat, readdir, readlink } from 'node:fs/promises'
import { join } from 'node:path'
import { pack } from 'tar-stream'
import { invalid } from '../codes.js'

/** `pass` leaves a directory's own entry out, but looks inside it. */
export type Filter = (path: string, isDirectory: boolean) => 'take' | 'skip' | 'pass'

/** Its types declare an ES module, but it is CommonJS, whose export is the function itself. */
const matcher = dockerignore as unknown as typeof dockerignore.default

/** The patterns of `bulkhead cp --exclude`. */
export function excluding(patterns: readonly string[]): Filter {
  const compile = (some: readonly string[]) =>
    matcher({ ignorecase: false }).add(
      some.map((each) => (/\/[^/]/.test(each) ? `/${each.replace(/^\/+/, '')}` : `**/${each}`)),
    )
  const forDirectories = compile(patterns)
  const forFiles = compile(patterns.filter((each) => !each.endsWith('/')))
  return (path, isDirectory) =>
    (isDirectory ? forDirectories : forFiles).ignores(path) ? 'skip' : 'take'
}

/** The text of a .dockerignore. */
export function ignoring(text: string): Filter {
  const lines = text.split(/[\r\n]+/)
  const rules = matcher({ ignorecase: false }).add(lines)
  const ignored = lines.some((line) => line.trimStart().startsWith('!')) ? 'pass' : 'skip'
  return (path) => (rules.ignores(path) ? ignored : 'take')
}

/** In one order, so that equal trees give equal archives. It follows no link. */
async function* walk(top: string, filter: Filter, below = ''): AsyncGenerator<[string, Stats]> {
  for (const name of (await readdir(join(top, below))).sort()) {
    const path = below ? `${below}/${name}` : name
    const stats = await lstat(join(top, path)).catch((error: unknown) => {
      throw name.includes('\ufffd') ? invalid(`the name of ${join(top, path)} is not UTF-8`) : error
    })
    const verdict = filter(path, stats.isDirectory())
    if (verdict === 'take') yield [path, stats]
    if (verdict !== 'skip' && stats.isDirectory()) yield* walk(top, filter, path)
  }
}

/** Exactly `size` bytes, since the entry's header has promised them. */
async function* contents(path: string, size: number): AsyncGenerator<Buffer> {
  let left = size
  for await (const piece of size > 0 ? createReadStream(path, { end: size - 1 }) : []) {
    left -= (piece as Buffer).length
    yield piece as Buffer
  }
  if (left > 0) throw invalid(`${path} has shrunk while it was read; copy it again at rest`)
}

/** Devices, sockets and FIFOs are left out. With `own`, the top's mode goes too, as the entry ".". */
export async function* packTree(
  top: string,
  filter: Filter,
  own?: Stats,
): AsyncGenerator<Uint8Array> {
  const archive = pack()

  async function add(name: string, stats: Stats): Promise<void> {
    const [path, { size }] = [join(top, name), stats]
    const header = { name, mode: stats.mode & 0o7777, mtime: new Date(Math.max(stats.mtimeMs, 0)) }
    if (stats.isDirectory()) archive.entry({ ...header, type: 'directory' })
    else if (stats.isSymbolicLink())
      archive.entry({ ...header, type: 'symlink', linkname: await readlink(path) })
    else if (stats.isFile()) {
      const sink = archive.entry({ ...header, size })
      // The archive reports the same error. A sink that is closed will never drain.
      sink.on('error', () => undefined)
      let wake = () => {}
      sink.on('drain', () => wake())
      const closed = new Promise<void>((resolve) =>
        sink.on('close', () => {
          wake()
          resolve()
        }),
      )
      for await (const piece of contents(path, size)) {
        if (sink.destroying || sink.destroyed) return
        if (!sink.write(piece)) await new Promise<void>((resolve) => (wake = resolve))
      }
      sink.end(undefined)
      await closed
    }
  }

  async function fill(): Promise<void> {
    if (own) await add('.', own)
    for await (const [name, stats] of walk(top, filter)) {
      if (archive.destroying || archive.destroyed) return
      await add(name, stats)
    }
    archive.finalize()
  }

  fill().catch((error: unknown) => archive.destroy(error as Error))
  yield* archive as AsyncIterable<Uint8Array>
}
