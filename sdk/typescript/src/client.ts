/** The client, which leads to all of the API. */
import { invalid } from './codes.js'
import {
  Approvals,
  checkEgress,
  type CheckOptions,
  type Decision,
  suggestEgress,
  type Suggestion,
} from './egress.js'
import { Groups, Keys, Logins, Users } from './people.js'
import { Projects } from './projects.js'
import { Records } from './records.js'
import type { AnswerOf } from './routes.js'
import { Sandboxes } from './sandbox.js'
import { Secrets } from './secrets.js'
import { Sinks } from './sinks.js'
import { Snapshots, Volumes } from './storage.js'
import { Builds, Templates, Uploads } from './templates.js'
import { type ClientOptions, Transport } from './transport.js'
import type { Cancellable, Host, Installation, Pool, StorageUse } from './types.js'

/** In Node it finds the API as the CLI does. It holds nothing that must be closed. */
export class Client {
  readonly url: string
  readonly sandboxes: Sandboxes
  readonly snapshots: Snapshots
  readonly volumes: Volumes
  readonly templates: Templates
  readonly builds: Builds
  readonly uploads: Uploads
  readonly secrets: Secrets
  readonly sinks: Sinks
  readonly approvals: Approvals
  readonly records: Records
  readonly projects: Projects
  readonly keys: Keys
  readonly users: Users
  readonly groups: Groups
  readonly login: Logins
  readonly #transport: Transport

  constructor(options: ClientOptions = {}) {
    const transport = (this.#transport = new Transport(options))
    this.url = transport.url
    this.sandboxes = new Sandboxes(transport)
    this.snapshots = new Snapshots(transport)
    this.volumes = new Volumes(transport)
    this.templates = new Templates(transport)
    this.builds = new Builds(transport)
    this.uploads = new Uploads(transport)
    this.secrets = new Secrets(transport)
    this.sinks = new Sinks(transport)
    this.approvals = new Approvals(transport)
    this.records = new Records(transport)
    this.projects = new Projects(transport)
    this.keys = new Keys(transport)
    this.users = new Users(transport)
    this.groups = new Groups(transport)
    this.login = new Logins(transport)
  }

  /** A client for the same API with another `project`, `reason` or other option. */
  withOptions(options: Omit<ClientOptions, 'url' | 'context'>): Client {
    if ('url' in options) throw invalid('withOptions keeps the key, so it cannot take another url')
    return new Client({ ...this.#transport.options, ...options })
  }

  /** Whose key this is, and which projects it opens. */
  whoami({ signal }: Cancellable = {}): Promise<AnswerOf<'GET /whoami'>> {
    return this.#transport.json('GET /whoami', { signal })
  }

  installation({ signal }: Cancellable = {}): Promise<Installation> {
    return this.#transport.json('GET /installation', { signal })
  }

  /** It needs a key of the organisation `default`. */
  async hosts({ signal }: Cancellable = {}): Promise<Host[]> {
    return (await this.#transport.json('GET /hosts', { signal })).hosts
  }

  /** How many sandboxes are in each state. */
  summary({ signal }: Cancellable = {}): Promise<AnswerOf<'GET /summary'>> {
    return this.#transport.json('GET /summary', { signal })
  }

  /** Throws unless the API serves. */
  health({ signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('GET /health', { signal })
  }

  /** Explains what a policy would do with an attempt such as "POST https://example.com/a". */
  checkEgress(attempt: string, options: CheckOptions = {}): Promise<Decision> {
    return checkEgress(this.#transport, attempt, options)
  }

  /** The narrowest rules that allow what a sandbox has tried. It may have been deleted. */
  suggestEgress(id: string, options: Cancellable = {}): Promise<Suggestion[]> {
    return suggestEgress(this.#transport, id, options)
  }

  /** The root certificate that sandboxes trust, in PEM. */
  async egressCa({ signal }: Cancellable = {}): Promise<string> {
    return (await this.#transport.json('GET /egress/ca', { signal })).certificate
  }

  /** What uses the project's storage. */
  storage({ signal }: Cancellable = {}): Promise<StorageUse> {
    return this.#transport.json('GET /storage', { signal })
  }

  /** The host's warm pools. */
  async pools({ signal }: Cancellable = {}): Promise<Pool[]> {
    return (await this.#transport.json('GET /pools', { signal })).pools
  }

  /** The host's metrics, in Prometheus's format. It needs a key of the organisation `default`. */
  metrics({ signal }: Cancellable = {}): Promise<string> {
    return this.#transport.text('GET /metrics', { signal })
  }

  /** The issuer of sandboxes' identity tokens. */
  issuer({ signal }: Cancellable = {}): Promise<AnswerOf<'GET /.well-known/openid-configuration'>> {
    return this.#transport.json('GET /.well-known/openid-configuration', { signal })
  }

  /** The keys that verify those tokens. */
  issuerKeys({ signal }: Cancellable = {}): Promise<AnswerOf<'GET /.well-known/jwks.json'>> {
    return this.#transport.json('GET /.well-known/jwks.json', { signal })
  }

  /** The server's OpenAPI document, with its names as they are. */
  async openapi({ signal }: Cancellable = {}): Promise<unknown> {
    return JSON.parse(await this.#transport.text('GET /openapi.json', { signal }))
  }
}
