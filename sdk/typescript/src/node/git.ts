/** Recognises git's own directories, whose hooks and settings a guest must not write. */
import { lstatSync, realpathSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'

/** The name as the most forgiving file system reads it: HFS+ and Windows each ignore parts. */
function fold(name: string): string {
  return name
    .replace(/[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]/g, '')
    .replace(/[:\\].*/s, '')
    .replace(/(?<![. ])[. ]+$/, '')
    .toLowerCase()
}

export function isDotGit(name: string): boolean {
  return ['.git', 'git~1'].includes(fold(name))
}

export function exists(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined
  } catch {
    return false
  }
}

/** A bare repository may have any name. `added` is a name that the directory is about to get. */
function isRepository(directory: string, added = ''): boolean {
  const has = (name: string) => fold(added) === name.toLowerCase() || exists(join(directory, name))
  return has('HEAD') && (has('commondir') || (has('objects') && has('refs')))
}

function ancestry(directory: string): string[] {
  return dirname(directory) === directory
    ? [directory]
    : [directory, ...ancestry(dirname(directory))]
}

/** The top of the work tree that the directory is in. */
export function workTreeOf(directory: string): string | undefined {
  return ancestry(realpathSync(directory)).find((each) => exists(join(each, '.git')))
}

/** Whether the directory is, or is below, a .git or a bare repository. */
export function isInsideGit(directory: string): boolean {
  let inWorkTree = false
  for (const each of ancestry(realpathSync(directory))) {
    // A bare repository may have its work trees inside it.
    if (isDotGit(basename(each)) || (!inWorkTree && isRepository(each))) return true
    inWorkTree ||= exists(join(each, '.git'))
  }
  return false
}

/**
 * Whether writing that name would change a repository, or make one that takes over the files of
 * another. `occupied` says that the directory had files before the copy.
 */
export function touchesGit(directory: string, name: string, occupied: boolean): boolean {
  if (!occupied) return false
  const path = join(directory, name)
  if (isDotGit(name) && (exists(join(directory, '.git')) || exists(path))) return true
  if (isRepository(path) && !lstatSync(path).isSymbolicLink()) return true
  return (isDotGit(name) || isRepository(directory, name)) && workTreeOf(directory) !== undefined
}
