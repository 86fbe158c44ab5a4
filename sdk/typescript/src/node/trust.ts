/** What a project file may have only with a person's consent: secrets, or more than a list of hosts. */
import { createHash } from 'node:crypto'
import { existsSync, realpathSync } from 'node:fs'
import { isIP } from 'node:net'
import { domainToASCII } from 'node:url'
import { UntrustedProject } from '../errors.js'
import type { ProjectFile } from './project-file.js'
import { userFile } from './settings.js'

/** Any other profile is the operator's, and may allow anything. */
export const BUILT_IN_PROFILES = [
  'anthropic',
  'gemini',
  'github-read',
  'gitlab-read',
  'mistral',
  'openai',
  'openrouter',
]

/** A wildcard or an address can stand for most of the internet, and so can what is not understood. */
export function isWide(rule: string): boolean {
  const [, host = ''] =
    /^\s*(?:[a-z+-]+\s+)?(?:[a-z]+:\/\/)?([^\s/:@\\%?#]+)(?::[\d-]+)?(?:\/\S*)?\s*$/i.exec(rule) ??
    []
  const name = domainToASCII(host)
  return !/^[\w-]+(\.[\w-]+)*\.?$/.test(name) || isIP(name) !== 0
}

export function consentsNeeded({ options }: ProjectFile): string[] {
  const { internet, secrets = [], allow = [], profiles = [] } = options
  return [
    ...(internet ? ['the whole internet'] : []),
    ...secrets.map((each) => `the secret ${typeof each === 'string' ? each : each.name}`),
    ...allow.filter(isWide).map((rule) => `all of ${JSON.stringify(rule)}`),
    ...profiles
      .filter((name) => !BUILT_IN_PROFILES.includes(name))
      .map((name) => `the operator's profile ${JSON.stringify(name)}`),
  ]
}

/** A yes that the CLI has been given holds here too, for that file with that content. */
export function checkTrust(file: ProjectFile): void {
  const needed = consentsNeeded(file)
  if (needed.length === 0) return
  const name = createHash('sha256')
    .update(`${file.digest} ${realpathSync(file.path)}`)
    .digest('hex')
  const marker = userFile(`trusted/${name}`)
  if (marker && existsSync(marker)) return
  throw new UntrustedProject(
    `${file.path} asks for ${needed.join(', ')}; read the file, and give trust: true`,
  )
}
