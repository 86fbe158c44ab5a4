/** Finds the API and its key as the CLI does: in the variables, or in a saved context. */
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { errorFor, invalid } from '../codes.js'
import type { Settings } from '../platform.js'
import { readText } from './text.js'

type Variables = Partial<Record<string, string>>

interface Contexts {
  current?: string
  contexts: Map<string, Settings>
}

export function userFile(name: string, env: Variables = process.env): string | undefined {
  const top = env.XDG_CONFIG_HOME || (env.HOME && join(env.HOME, '.config'))
  return top ? join(top, 'bulkhead', name) : undefined
}

/** An empty variable is one that is not set. */
function fromVariables(variables: object): Settings {
  const text = (name: string) => {
    const value = (variables as Record<string, unknown>)[`BULKHEAD_${name}`]
    return typeof value === 'string' && value ? value : undefined
  }
  return {
    url: text('URL'),
    apiKey: text('API_KEY'),
    caCert: text('CA_CERT'),
    sealKey: text('SEAL_KEY'),
  }
}

function over(top: Settings, below: Settings = {}): Settings {
  return {
    url: top.url ?? below.url,
    apiKey: top.apiKey ?? below.apiKey,
    caCert: top.caCert ?? below.caCert,
    sealKey: top.sealKey ?? below.sealKey,
  }
}

function sameUrl(one = '', other = ''): boolean {
  return one.replace(/\/+$/, '') === other.replace(/\/+$/, '')
}

function loadContexts(env: Variables): Contexts {
  const path = userFile('contexts.json', env)
  if (!path || !existsSync(path)) return { contexts: new Map() }
  const text = readText(path)
  let file: { format?: unknown; current?: unknown; contexts?: unknown } | null
  try {
    file = JSON.parse(text) as typeof file
  } catch {
    // JSON's own message would quote the file, which has keys.
    throw invalid(`${path} is not valid JSON`)
  }
  if (file?.format !== 1 || typeof file.contexts !== 'object' || !file.contexts)
    throw invalid(`${path} is not a file of contexts in format 1`)
  const saved = Object.entries(file.contexts)
  return {
    current: typeof file.current === 'string' ? file.current : undefined,
    contexts: new Map(saved.map(([name, each]) => [name, fromVariables(Object(each) as object)])),
  }
}

function named({ contexts }: Contexts, name: string): Settings {
  const context = contexts.get(name)
  if (context?.url) return context
  throw errorFor('not_found', `there is no context "${name}"; \`bulkhead context ls\` lists them`)
}

/** The current context if it has the address, and otherwise the first that does. */
function withUrl({ current = '', contexts }: Contexts, url: string): Settings | undefined {
  return [contexts.get(current), ...contexts.values()].find((each) => sameUrl(each?.url, url))
}

function choose(given: Settings, env: Variables): Settings {
  // An address or key in the code wins over a context that only the environment names.
  const name = given.context ?? (given.url || given.apiKey ? '' : env.BULKHEAD_CONTEXT)
  const base = name && name !== 'none' ? named(loadContexts(env), name) : fromVariables(env)
  // What was set for one installation is never sent to another.
  const own = over(given, given.url && !sameUrl(given.url, base.url) ? inherited(base) : base)
  if (name || own.apiKey !== undefined || (!own.url && env.BULKHEAD_STATE_DIR)) return own
  const file = loadContexts(env)
  if (own.url) return over(own, withUrl(file, own.url))
  return file.current ? over(given, named(file, file.current)) : own
}

/** Variables without an address belong to no installation yet. */
function inherited(base: Settings): Settings {
  return base.url ? {} : base
}

export function findSettings(
  given: Settings,
  env: Variables = process.env,
): Settings & { url: string } {
  const { url, ...rest } = choose(given, env)
  if (!url)
    throw invalid(
      'no API is set; set BULKHEAD_URL and BULKHEAD_API_KEY, or run `bulkhead login`, ' +
        'or on the host `eval "$(sudo bulkhead env)"`',
    )
  if (rest.caCert && !rest.caCert.includes('-----BEGIN CERTIFICATE-----'))
    throw invalid('caCert or BULKHEAD_CA_CERT must hold a certificate in PEM, not a path')
  return { ...rest, url, project: given.project ?? (env.BULKHEAD_PROJECT || undefined) }
}
