/** Secrets, which are sealed here and attached to sandboxes by name. */
import { invalid } from './codes.js'
import { toWire } from './names.js'
import { List } from './pages.js'
import type { BodyOf, QueryOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Binding, Cancellable, Project, Secret } from './types.js'

/** By default a person's own scope, or for a service account the project's. */
export type SecretScope = QueryOf<'PUT /secrets/{name}'>

type Definition = Exclude<BodyOf<'PUT /secrets/{name}'>, { sealed: string }>

/** Give `bindings`, or `hosts` together with what all their bindings have, such as `header`. */
export interface SecretOptions extends Definition, Omit<Binding, 'host'>, SecretScope, Cancellable {
  hosts?: readonly string[]
  /** False sends the value unsealed, through api's memory, and needs no `sealKey`. */
  seal?: boolean
}

/** What an envelope is bound to, so that it opens for no other secret. */
export function secretPath(caller: Project, { scope, sandbox }: SecretScope, name: string): string {
  if (scope === 'organisation') return `${caller.organisation}///${name}`
  const own = caller.user && (scope ?? 'user') === 'user' ? `@${caller.user}` : ''
  return `${caller.organisation}/${caller.project}/${sandbox ?? own}/${name}`
}

/** The key never comes from api, which could otherwise answer with one of its own. */
export async function sealFor(
  transport: Transport,
  place: (caller: Project) => string,
  definition: object,
  signal?: AbortSignal,
): Promise<string> {
  const { sealKey } = transport.options
  if (!sealKey)
    throw invalid(
      "set BULKHEAD_SEAL_KEY or the option sealKey to credd's public key, to which the value " +
        'is sealed; `bulkhead env` on the host prints it',
    )
  const [{ seal }, caller] = await Promise.all([
    import('./seal.js'),
    transport.json('GET /project', { signal }),
  ])
  return seal(sealKey, place(caller), toWire({ ...definition, sealedAt: new Date() }))
}

function define(fields: Omit<SecretOptions, keyof SecretScope | 'signal' | 'seal'>): Definition {
  const { value, kind, options, variables, projects, widen, ratePerMinute, expiresAt, ...rest } =
    fields
  const { bindings, hosts, decoy, narrow, ...shared } = rest
  const definition = {
    value,
    decoy,
    narrow,
    kind,
    options,
    variables,
    projects,
    widen,
    ratePerMinute,
    expiresAt,
  }
  const stray = Object.keys(shared)[0] ?? (hosts && 'hosts')
  if (bindings && stray) throw invalid(`with bindings, ${stray} has no place among the options`)
  if (bindings) return { ...definition, bindings }
  if (decoy && !stray) return { ...definition, bindings: [] }
  if (!Array.isArray(hosts satisfies unknown) || !hosts?.length)
    throw invalid('say where the secret may go: hosts: ["api.example.com"], or bindings')
  return { ...definition, bindings: hosts.map((host) => ({ host, ...shared })) }
}

export class Secrets {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Stores or rotates a secret. Only credd can open what this sends. */
  async set(name: string, options: SecretOptions): Promise<Secret> {
    const { scope, sandbox, signal, seal: sealing = true, ...fields } = options
    const [definition, query] = [define(fields), { scope, sandbox }]
    const body = sealing
      ? {
          sealed: await sealFor(
            this.#transport,
            (caller) => secretPath(caller, query, name),
            definition,
            signal,
          ),
        }
      : definition
    return this.#transport.json('PUT /secrets/{name}', { path: { name }, query, body, signal })
  }

  /** Those of one scope, without their values. */
  list({ signal, ...scope }: SecretScope & Cancellable = {}): List<Secret> {
    return new List(async (cursor) => {
      const page = await this.#transport.json('GET /secrets', {
        query: { ...scope, cursor },
        signal,
      })
      return { items: page.secrets, next: page.nextCursor }
    })
  }

  /** Tries it at a bound host, without a sandbox, and returns the steps that worked. */
  async test(
    name: string,
    { path, signal, ...query }: { path?: string } & SecretScope & Cancellable = {},
  ): Promise<string[]> {
    const call = { path: { name }, query, body: { path }, signal }
    return (await this.#transport.json('POST /secrets/{name}/test', call)).steps
  }

  delete(name: string, { signal, ...query }: SecretScope & Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /secrets/{name}', { path: { name }, query, signal })
  }
}
