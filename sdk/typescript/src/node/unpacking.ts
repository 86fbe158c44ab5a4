/**
 * Unpacks a guest's tar into a directory, and trusts nothing in it. An entry goes only into a real
 * directory that an earlier entry has named, and links are made last, so no write follows one.
 */
import { lstat, mkdir, readdir, rename, rm, symlink, utimes } from 'node:fs/promises'
import { basename, dirname, join, posix } from 'node:path'
import { extract, type Header } from 'tar-stream'
import { errorFor, invalid } from '../codes.js'
import { BulkheadError } from '../errors.js'
import { placeFile, plain, sparse, temporaryBeside } from './contents.js'
import { exists, isDotGit, touchesGit } from './git.js'
import type { Filter } from './packing.js'

const REPORT_MAX = 16 * 1024
/** The kernel's limits for one path. */
const [LINKS_MAX, PATH_MAX] = [40, 4096]
const IN_A_REPOSITORY = 'it would change a git repository; copy a repository to a new directory'

type Node =
  | { kind: 'directory'; occupied: boolean; modified?: Date }
  | { kind: 'link'; target: string }
  | { kind: 'file' | 'left out' }

/** A guest's text, safe for a terminal. */
export function shown(text: string): string {
  return text.slice(0, 1000).replace(/\p{Cc}/gu, '?')
}

function parentOf(path: string): string {
  return posix.dirname(path)
}

class Tree {
  readonly problems: string[] = []
  /** By their paths from the top, which is ".". */
  readonly #nodes = new Map<string, Node>()

  constructor(
    readonly top: string,
    readonly filter: Filter,
  ) {}

  #leaveOut(path: string, why: string): void {
    this.problems.push(`${shown(path)} is left out: ${why}`)
  }

  #touchesGit(path: string): boolean {
    const [parent, local] = [this.#nodes.get(parentOf(path)), join(this.top, path)]
    return touchesGit(
      dirname(local),
      basename(local),
      parent?.kind !== 'directory' || parent.occupied,
    )
  }

  async addDirectory(path: string, mode: number, modified: Date): Promise<void> {
    const local = join(this.top, path)
    if (!exists(local)) {
      await mkdir(local, (mode & 0o777) | 0o700)
      this.#nodes.set(path, { kind: 'directory', occupied: false, modified })
    } else if ((await lstat(local)).isDirectory())
      this.#nodes.set(path, { kind: 'directory', occupied: (await readdir(local)).length > 0 })
    else throw invalid(`cannot make the directory ${shown(local)}, as a link or file is in the way`)
  }

  /** Returns whether it has read the entry's contents. */
  async add(header: Header, contents: AsyncIterable<Uint8Array>): Promise<boolean> {
    const pax = (header.pax ?? {}) as Partial<Record<string, string>>
    const name = pax['GNU.sparse.name'] ?? header.name
    const parts = name.split('/').filter((part) => part && part !== '.')
    const path = parts.join('/')
    const parent = this.#nodes.get(parentOf(path))
    if (!path && header.type === 'directory') return false
    const isPlain = path && !name.startsWith('/') && !parts.includes('..') && !name.includes('\0')
    if (!isPlain || (parent?.kind !== 'directory' && parent?.kind !== 'left out'))
      throw errorFor('guest_failed', `the sandbox listed ${shown(name)}, which is outside the tree`)
    // Names that are not UTF-8 may become equal here. No others come twice from an honest guest.
    const isForeign =
      path.includes('\ufffd') || (process.platform === 'win32' && /[\\:]|[. ]$/.test(path))
    if (this.#nodes.has(path) && !isForeign)
      throw errorFor('guest_failed', `the sandbox listed ${shown(name)} twice`)

    this.#nodes.set(path, { kind: 'left out' })
    if (parent.kind === 'left out' || this.filter(path, header.type === 'directory') === 'skip')
      return false
    if (isForeign) this.#leaveOut(path, 'its name is not UTF-8, or not one that this system has')
    else if (this.#touchesGit(path)) this.#leaveOut(path, IN_A_REPOSITORY)
    else if (header.type === 'directory') await this.addDirectory(path, header.mode, header.mtime)
    else if (header.type === 'symlink' && header.linkname)
      this.#nodes.set(path, { kind: 'link', target: header.linkname })
    else if (header.type !== 'file')
      this.#leaveOut(path, 'it is no file, directory or symbolic link')
    else {
      const holey = pax['GNU.sparse.realsize']
      const size = holey === undefined ? 0 : Number(holey)
      const extents = holey === undefined ? plain(contents) : sparse(contents, size)
      await placeFile(join(this.top, path), extents, {
        mode: header.mode,
        modified: header.mtime,
        size,
      })
      this.#nodes.set(path, { kind: 'file' })
      return true
    }
    return false
  }

  /**
   * Where a link leads within the copy, or undefined if it may lead elsewhere. A later copy can
   * replace a link or fill a free name, so ".." counts only where directories alone have led.
   */
  #resolve(link: string, target: string, budget: { links: number }): string | undefined {
    if (
      !target ||
      target.length >= PATH_MAX ||
      /^\/|[\\\0]|^\w:/.test(target) ||
      budget.links-- === 0
    )
      return undefined
    let at: string | undefined = parentOf(link)
    let onlyDirectories = true
    for (const part of target.split('/').filter((each) => each && each !== '.')) {
      if (part === '..' && (!onlyDirectories || at === '.')) return undefined
      at = posix.join(at, part)
      const node = this.#nodes.get(at)
      if (node ? node.kind === 'left out' : isDotGit(part) || exists(join(this.top, at)))
        return undefined
      onlyDirectories &&= node?.kind === 'directory'
      if (node?.kind === 'link') at = this.#resolve(at, node.target, budget)
      if (at === undefined) return undefined
    }
    return at
  }

  async finish(): Promise<void> {
    // All are judged before one is made, since a link that is made would look like one that was there.
    const links = [...this.#nodes].flatMap(([path, node]) =>
      node.kind === 'link'
        ? { path, ...node, inside: this.#resolve(path, node.target, { links: LINKS_MAX }) }
        : [],
    )
    for (const { path, target, inside } of links) {
      if (inside === undefined)
        this.#leaveOut(path, `it is a link to ${shown(target)}, which may lead out of the copy`)
      // The other parts of a bare repository may have come since the link was listed.
      else if (this.#touchesGit(path)) this.#leaveOut(path, IN_A_REPOSITORY)
      else await placeLink(join(this.top, path), target)
    }
    for (const [path, node] of this.#nodes)
      if (node.kind === 'directory' && node.modified?.getTime())
        await utimes(join(this.top, path), new Date(), node.modified)
  }
}

async function placeLink(path: string, target: string): Promise<void> {
  const temporary = temporaryBeside(path)
  await symlink(target, temporary)
  await rename(temporary, path).finally(() => rm(temporary, { force: true }))
}

/** The API's report follows the archive's last zero byte, so what follows one is held back. */
async function* beforeReport(pieces: AsyncIterable<Uint8Array>, report: { text: string }) {
  let held: Uint8Array = new Uint8Array()
  for await (const piece of pieces) {
    const both = held.length > 0 ? Buffer.concat([held, piece]) : piece
    const cut = Math.max(both.lastIndexOf(0) + 1, both.length - 2 * REPORT_MAX)
    if (cut > 0) yield both.subarray(0, cut)
    held = both.subarray(cut)
  }
  report.text = new TextDecoder().decode(held)
}

/** Returns a line for each thing that is left out or not whole. */
export async function unpackTree(
  pieces: AsyncIterable<Uint8Array>,
  top: string,
  { mode, modified, filter }: { mode: number; modified: Date; filter: Filter },
): Promise<string[]> {
  const [tree, archive, report] = [new Tree(top, filter), extract(), { text: '' }]
  const sending = { failure: undefined as unknown, wake: () => {} }

  async function feed(): Promise<void> {
    archive.on('drain', () => sending.wake()).on('close', () => sending.wake())
    for await (const piece of beforeReport(pieces, report)) {
      if (archive.destroying || archive.destroyed) return
      if (!archive.write(piece)) await new Promise<void>((resolve) => (sending.wake = resolve))
    }
    archive.end(undefined)
  }

  await tree.addDirectory('.', mode, modified)
  feed().catch((error: unknown) => archive.destroy((sending.failure = error) as Error))
  try {
    for await (const entry of archive)
      if (!(await tree.add(entry.header, entry as AsyncIterable<Uint8Array>))) entry.resume()
  } catch (cause) {
    if (sending.failure) throw sending.failure as Error
    if (cause instanceof BulkheadError || 'syscall' in (cause as Error)) throw cause
    throw errorFor('guest_failed', 'the sandbox sent a broken archive', { cause })
  }
  await tree.finish()
  return [...tree.problems, ...report.text.split('\n').filter(Boolean).map(shown)]
}
