/** Copies between this machine's disk and the API. It is loaded on first use. */
import { createHash } from 'node:crypto'
import { createReadStream, createWriteStream, existsSync } from 'node:fs'
import { lstat, mkdir, mkdtemp, readdir, realpath, rm, stat } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { basename, dirname, join, resolve, sep } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { errorFor, invalid } from '../codes.js'
import { BulkheadError, IncompleteCopy } from '../errors.js'
import { excluded, type Files } from '../files.js'
import type { CopyOptions, DockerfileSource } from '../platform.js'
import { linkedController } from '../retry.js'
import type { Uploads } from '../templates.js'
import type { Cancellable, Entry } from '../types.js'
import { placeFile, plain } from './contents.js'
import { exists, isInsideGit, touchesGit } from './git.js'
import { excluding, type Filter, ignoring, packTree } from './packing.js'
import { readText } from './text.js'
import { shown, unpackTree } from './unpacking.js'

/** For a file that lists no size, as in /proc. */
const UNSIZED_MAX = 16 << 20
const PIECE = 256 << 10

function unreadable(path: string): (cause: unknown) => never {
  return (cause) => {
    if (cause instanceof BulkheadError) throw cause
    throw errorFor('invalid_argument', `cannot read ${path}: ${(cause as Error).message}`, {
      cause,
    })
  }
}

/** Without this, a failure to read would come out of fetch, and look like one of the connection. */
async function* reading(
  path: string,
  pieces: AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  try {
    yield* pieces
  } catch (error) {
    unreadable(path)(error)
  }
}

function fileStream(path: string): AsyncGenerator<Uint8Array> {
  return reading(path, createReadStream(path, { highWaterMark: PIECE }))
}

/** The source is the only link that is followed, and a guest may have made it. */
async function checkSource(local: string): Promise<void> {
  if (!(await lstat(local)).isSymbolicLink()) return
  const [target, directory] = await Promise.all([realpath(local), realpath(dirname(local))])
  if (!target.startsWith(join(directory, sep)))
    throw invalid(
      `${local} is a link to ${shown(target)}, which is not below its own directory; name that`,
    )
}

export async function upload(
  files: Files,
  local: string,
  remote: string,
  options: CopyOptions,
  filter: Filter = excluding(excluded(options)),
): Promise<void> {
  await checkSource(local).catch(unreadable(local))
  const stats = await stat(local)
  if (stats.isDirectory())
    await files.writeArchive(remote, reading(local, packTree(local, filter, stats)), options)
  else if (stats.isFile())
    await files.write(remote, fileStream(local), { ...options, mode: stats.mode & 0o777 })
  else throw invalid(`${local} is neither a file nor a directory`)
}

async function downloadFile(
  files: Files,
  source: Entry,
  remote: string,
  local: string,
  options: CopyOptions,
) {
  const isLink = source.type === 'symlink'
  if ((isLink ? source.targetType : source.type) === 'other')
    throw invalid(`${remote} is neither a file nor a directory`)
  // The copy is renamed into place, which for root would replace /dev/null.
  const there = await stat(local).catch(() => undefined)
  if (there && (!there.isFile() || local.startsWith('/dev/')))
    throw invalid(`${local} is there and is no file; give the path that the copy is to have`)

  const problems: string[] = []
  const most = isLink ? Infinity : source.size || UNSIZED_MAX
  const cut = () => problems.push(`${remote} is cut off at ${most} bytes, since it listed no more`)
  const mode = isLink ? 0o666 : parseInt(source.mode, 8)
  async function* extents() {
    yield* plain(await files.stream(remote, options), most, cut)
  }
  await placeFile(local, extents(), { mode, modified: new Date(source.modifiedAt) })
  return problems
}

async function downloadTree(
  files: Files,
  source: Entry,
  remote: string,
  local: string,
  options: CopyOptions,
) {
  const done = linkedController(options.signal)
  try {
    const how = { ...options, signal: done.signal, report: true }
    return await unpackTree(await files.readArchive(`${remote}/.`, how), local, {
      mode: parseInt(source.mode, 8),
      modified: new Date(source.modifiedAt),
      // The guest has been asked to leave these out, but need not obey.
      filter: excluding(excluded(options)),
    })
  } finally {
    done.abort()
  }
}

export async function download(
  files: Files,
  remote: string,
  given: string,
  options: CopyOptions,
): Promise<void> {
  if (!given) throw invalid('the local path is empty')
  const source = await files.stat(remote, options)
  const local = resolve(given)
  const holder = dirname(local)
  let nearest = holder
  while (!exists(nearest)) nearest = dirname(nearest)
  const occupied = nearest === holder && (await readdir(holder)).length > 0
  const inGit = isInsideGit(nearest) || touchesGit(holder, basename(local), occupied)
  if (inGit) throw errorFor('conflict', `cannot copy to ${local}: it would change a git repository`)

  await mkdir(holder, { recursive: true })
  const isTree = source.type === 'directory' || source.targetType === 'directory'
  const problems = await (isTree ? downloadTree : downloadFile)(
    files,
    source,
    remote,
    local,
    options,
  )
  if (problems.length > 0) throw new IncompleteCopy(problems)
}

export async function uploadFile(
  uploads: Uploads,
  path: string,
  options: Cancellable,
): Promise<string> {
  const hash = createHash('sha256')
  for await (const piece of fileStream(path)) {
    options.signal?.throwIfAborted()
    hash.update(piece)
  }
  const digest = hash.digest('hex')
  if (!(await uploads.exists(digest, options))) await uploads.put(digest, fileStream(path), options)
  return digest
}

/** With `only`, nothing else goes into the context. */
export async function uploadContext(
  uploads: Uploads,
  { directory, file = join(directory, 'Dockerfile') }: DockerfileSource,
  options: Cancellable,
  only?: ReadonlySet<string>,
): Promise<{ dockerfile: string; context: string }> {
  const dockerfile = readText(file)
  const patterns = [`${file}.dockerignore`, join(directory, '.dockerignore')].find(existsSync)
  const ignore = ignoring(patterns ? readText(patterns) : '')
  const filter: Filter = (path, isDirectory) =>
    only?.has(path) === false ? 'skip' : ignore(path, isDirectory)
  // It is read twice, for its digest and to send it, and may be larger than memory.
  const scratch = await mkdtemp(join(tmpdir(), 'bulkhead-'))
  try {
    const archive = join(scratch, 'context.tar')
    await pipeline(
      reading(directory, packTree(directory, filter)),
      createWriteStream(archive),
      options,
    )
    return { dockerfile, context: await uploadFile(uploads, archive, options) }
  } finally {
    await rm(scratch, { recursive: true, force: true })
  }
}
