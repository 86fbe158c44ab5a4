/** Makes a sandbox from bulkhead.yaml, like `bulkhead create --file`. */
import { execFile } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, realpathSync } from 'node:fs'
import { homedir } from 'node:os'
import { basename, dirname, join, posix, relative, sep } from 'node:path'
import { promisify } from 'node:util'
import { Client } from '../client.js'
import { invalid } from '../codes.js'
import { UntrustedProject } from '../errors.js'
import type { ResultOptions } from '../output.js'
import type { CreateOptions, Sandbox, WithClient } from '../sandbox.js'
import type { LogOptions } from '../templates.js'
import { upload, uploadContext } from './disk.js'
import { exists, workTreeOf } from './git.js'
import { onInterrupt } from './interrupts.js'
import { type ProjectFile, readProjectFile } from './project-file.js'
import { checkTrust } from './trust.js'

/** The options of a create win over the file, or add to its lists. */
export interface ProjectOptions
  extends CreateOptions, WithClient, LogOptions, Omit<ResultOptions, 'check'> {
  /** You have read the file, and it may have the secrets and the wide rules that it asks for. */
  trust?: boolean
}

export interface ProjectSandbox {
  sandbox: Sandbox
  file: ProjectFile
  /** Where setup has run, from the home of the template's user: the repository's copy, or ".". */
  directory: string
}

function isWithin(top: string, path: string): boolean {
  return join(path, sep).startsWith(join(top, sep))
}

async function listFiles(directory: string, ...options: string[]): Promise<string[]> {
  const env = Object.fromEntries(
    Object.entries(process.env).filter(
      ([name]) => !/^GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR)$/.test(name),
    ),
  )
  const argv = ['-c', 'core.fsmonitor=false', '--literal-pathspecs', 'ls-files', '-z', ...options]
  const { stdout } = await promisify(execFile)('git', argv, {
    cwd: directory,
    env,
    maxBuffer: Infinity,
  })
  return stdout.split('\0').filter(Boolean)
}

/** The paths that git does not ignore, with their directories, in submodules too. */
async function unignored(top: string, below = '', paths = new Set<string>()): Promise<Set<string>> {
  for (const name of await listFiles(
    join(top, below),
    '--cached',
    '--others',
    '--exclude-standard',
  )) {
    // git lists a repository that is no submodule with a slash.
    if (name.endsWith('/')) continue
    const path = posix.join(below, name)
    for (let part = path; part !== '.'; part = posix.dirname(part)) paths.add(part)
    const local = join(top, path)
    if (exists(join(local, '.git')) && realpathSync(local) === local)
      await unignored(top, path, paths)
  }
  return paths
}

/** A file that was downloaded into some repository must not take that along. */
async function checkMeant(top: string, path: string): Promise<void> {
  const refusal = (why: string) => new UntrustedProject(`${why}, or give trust: true`)
  if (existsSync(homedir()) && isWithin(top, realpathSync(homedir())))
    throw refusal(
      `the repository here is ${top}, which has your whole home; run \`git init\` in the project`,
    )
  const real = realpathSync(path)
  if (
    isWithin(top, real) &&
    dirname(real) !== top &&
    (await listFiles(top, '--', relative(top, real))).length === 0
  )
    throw refusal(
      `${path} would send the repository ${top}, which does not track it; run \`git add\``,
    )
}

function nameOf(top: string): string {
  const name = basename(top)
    .replace(/\W+/g, '-')
    .replace(/^[_-]+/, '')
    .toLowerCase()
  return name.slice(0, 40).replace(/-$/, '') || 'work'
}

function merge(file: CreateOptions, given: CreateOptions): CreateOptions {
  const defined = Object.entries(given).filter(([, value]) => value !== undefined)
  const merged: CreateOptions = {
    ...file,
    ...Object.fromEntries(defined),
    env: { ...file.env, ...given.env },
  }
  for (const name of ['allow', 'deny', 'ask', 'profiles', 'tripwires', 'narrow'] as const)
    if (file[name]) merged[name] = file[name].concat(given[name] ?? [])
  if (file.secrets) merged.secrets = file.secrets.concat(given.secrets ?? [])
  if (given.snapshot) merged.template = given.template
  return merged
}

/**
 * Builds the file's Dockerfile, creates the sandbox and runs its setup. For setup in a git
 * repository, the files that git does not ignore go along, but not the history. Nothing is cached.
 */
export async function createFromProject(
  path = 'bulkhead.yaml',
  { client = new Client(), trust, onLog, onStdout, onStderr, ...given }: ProjectOptions = {},
): Promise<ProjectSandbox> {
  const file = readProjectFile(path)
  if (given.idempotencyKey && file.setup.length > 0)
    throw invalid(`give no idempotencyKey, since a repeat would run ${path}'s setup again`)
  const repository = workTreeOf(dirname(path))
  const top = repository ?? realpathSync(dirname(path))
  const dockerfile = given.template || given.snapshot ? undefined : file.dockerfile
  const [options, { signal }] = [merge(file.options, given), given]

  if (
    dockerfile &&
    existsSync(join(top, dockerfile)) &&
    !isWithin(top, realpathSync(join(top, dockerfile)))
  )
    throw invalid(`${join(top, dockerfile)} leads out of the repository`)
  const sends = repository && (dockerfile || file.setup.length > 0)
  if (trust !== true) {
    if (sends) await checkMeant(top, path)
    checkTrust(file)
  }
  const only = sends ? await unignored(top) : undefined

  if (dockerfile) {
    // Another checkout may have another Dockerfile.
    const digest = createHash('sha256').update(`${top}\n${dockerfile}`).digest('hex')
    options.template = `${nameOf(top)}-${digest.slice(0, 12)}`
    const source = { directory: top, file: join(top, dockerfile) }
    const uploaded = await uploadContext(client.uploads, source, { signal }, only)
    const { policy, allow, deny, ask, profiles, internet, secrets, cpus, memoryMib, diskMib } =
      options
    const { tripwires, budgetBytes, narrow } = options
    const passed = {
      narrow,
      tripwires,
      budgetBytes,
      policy,
      allow,
      deny,
      ask,
      profiles,
      internet,
      secrets,
      cpus,
      memoryMib,
      diskMib,
    }
    await client.templates.build(options.template, { ...uploaded, ...passed, onLog, signal })
  }

  const sandbox = await client.sandboxes.create(options)
  const release = onInterrupt(() => sandbox.delete())
  const directory = only && file.setup.length > 0 ? nameOf(top) : '.'
  try {
    if (only && directory !== '.')
      await upload(sandbox.files, top, directory, { user: sandbox.info.user, signal }, (each) =>
        only.has(each) ? 'take' : 'skip',
      )
    const how = { cwd: directory, check: true, onStdout, onStderr, signal }
    for (const command of file.setup) await sandbox.run(['/bin/sh', '-ec', command], how)
    return { sandbox, file, directory }
  } catch (error) {
    await sandbox.delete().catch(() => undefined)
    throw error
  } finally {
    await release()
  }
}
