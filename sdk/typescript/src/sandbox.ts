/** One sandbox: its life, and the way to its commands, files, ports, policy and secrets. */
/// <reference lib="esnext.disposable" preserve="true" />
import { platform } from '#platform'
import type { Client } from './client.js'
import { type Command, Commands, type RunOptions } from './commands.js'
import { gatherRules, SandboxEgress, type WithRules } from './egress.js'
import { errorFor, hasCode, invalid } from './codes.js'
import { Files } from './files.js'
import type { CommandResult } from './output.js'
import { List } from './pages.js'
import { Ports } from './ports.js'
import { unlessAborted } from './retry.js'
import type { BodyOf, QueryOf } from './routes.js'
import { type Idempotent, idempotent, Transport } from './transport.js'
import type { Cancellable, FileChanges, SandboxInfo, Snapshot, Usage } from './types.js'

export type CreateOptions = WithRules<BodyOf<'POST /sandboxes'>> & Idempotent & Cancellable
export type AttachOptions = BodyOf<'PUT /sandboxes/{id}/secrets/{name}'> & Cancellable
export type UpdateOptions = BodyOf<'PATCH /sandboxes/{id}'> & Cancellable
export type ResizeOptions = BodyOf<'POST /sandboxes/{id}/resize'> & Cancellable
export type ChangesOptions = BodyOf<'POST /sandboxes/{id}/changes'> & Cancellable
export type ShareOptions = Omit<BodyOf<'POST /sandboxes/{id}/share'>, 'shared'> & Cancellable
export type SnapshotOptions = BodyOf<'POST /sandboxes/{id}/snapshots'> & Idempotent & Cancellable
export type ForkOptions = Omit<BodyOf<'POST /sandboxes/{id}/fork'>, 'count'> &
  Idempotent &
  Cancellable
export type RollbackOptions = Omit<BodyOf<'POST /sandboxes/{id}/rollback'>, 'snapshot'> &
  Cancellable

export interface SandboxFilter
  extends Omit<QueryOf<'GET /sandboxes'>, 'cursor' | 'state' | 'label'>, Cancellable {
  state?: SandboxInfo['state'] | readonly SandboxInfo['state'][]
  /** Only those that have all of these. */
  labels?: Readonly<Record<string, string>>
}

export interface WithClient {
  /** By default, one that is set up from the environment. */
  client?: Client
}

/** A filter that lost a label would list, and perhaps delete, too much. */
function labelPairs(labels: unknown = {}): string[] {
  const refusal = () => invalid('labels must be an object of texts, such as { team: "red" }')
  if (typeof labels !== 'object' || !labels || Symbol.iterator in labels) throw refusal()
  return Object.entries(labels).map(([name, value]) => {
    if (name.includes('=') || typeof value !== 'string') throw refusal()
    return `${name}=${value}`
  })
}

function sandboxesOf(client?: Client): Sandboxes {
  return client?.sandboxes ?? new Sandboxes(new Transport({}))
}

/**
 * The server finishes a request with an Idempotency-Key even if its client leaves. So an abort or
 * an interrupt lets the request finish, and then deletes what it has made. A caller who has chosen
 * the key can ask again, and may have got an earlier call's sandboxes, so those stay.
 */
async function make<T extends Sandbox | Sandbox[]>(
  request: (signal?: AbortSignal, retrying?: AbortSignal) => Promise<T>,
  { idempotencyKey, signal }: Idempotent & Cancellable,
): Promise<T> {
  signal?.throwIfAborted()
  if (idempotencyKey) return request(signal)
  const unwanted = new AbortController()
  const making = request(undefined, unwanted.signal)
  const undo = async () => {
    unwanted.abort()
    const made = ([] as Sandbox[]).concat(await making.catch(() => []))
    await Promise.allSettled(made.map((each) => each.delete()))
  }
  const release = platform.onInterrupt(undo)
  try {
    const made = await unlessAborted(making, signal)
    await release()
    return made
  } catch (error) {
    void undo().then(release)
    throw error
  }
}

export class Sandbox implements AsyncDisposable {
  readonly id: string
  /** What the API last said of it. `refresh` asks again. */
  info: SandboxInfo
  readonly commands: Commands
  readonly files: Files
  readonly ports: Ports
  readonly egress: SandboxEgress
  readonly #transport: Transport
  #release?: () => Promise<void>

  constructor(transport: Transport, info: SandboxInfo) {
    this.#transport = transport
    this.id = info.id
    this.info = info
    this.commands = new Commands(transport, info.id)
    this.files = new Files(transport, info.id)
    this.ports = new Ports(transport, info.id)
    this.egress = new SandboxEgress(transport, info.id)
  }

  /** Resolves when the sandbox can run a command. It stays until it is deleted. */
  static async create({ client, ...options }: CreateOptions & WithClient = {}): Promise<Sandbox> {
    return sandboxesOf(client).create(options)
  }

  /** Creates a sandbox for the length of a function. */
  static async with<T>(
    options: CreateOptions & WithClient,
    work: (sandbox: Sandbox) => T | Promise<T>,
  ): Promise<T> {
    return (await Sandbox.create(options)).use(work)
  }

  static async get(idOrName: string, options: Cancellable & WithClient = {}): Promise<Sandbox> {
    return sandboxesOf(options.client).get(idOrName, options)
  }

  static list({ client, ...filter }: SandboxFilter & WithClient = {}): List<Sandbox> {
    return sandboxesOf(client).list(filter)
  }

  /** Calls the function and then deletes the sandbox, also after an error or an interrupt. */
  async use<T>(work: (sandbox: this) => T | Promise<T>): Promise<T> {
    const dispose = this[Symbol.asyncDispose]
    let result: T
    try {
      result = await work(this)
    } catch (error) {
      // The function's own failure is the one that the caller needs.
      await dispose().catch(() => undefined)
      throw error
    }
    await dispose()
    return result
  }

  /** `await using` reads this as its block begins, and from then on an interrupt deletes the sandbox. */
  get [Symbol.asyncDispose](): () => Promise<void> {
    this.#release ??= platform.onInterrupt(() => this.delete())
    return async () => {
      try {
        await this.delete()
      } finally {
        await this.#release?.()
        this.#release = undefined
      }
    }
  }

  get name(): string | undefined {
    return this.info.name
  }

  get state(): SandboxInfo['state'] {
    return this.info.state
  }

  toJSON(): SandboxInfo {
    return this.info
  }

  /** Runs a command to its end. A status other than 0 throws only with `check`. */
  run(command: Command, options?: RunOptions): Promise<CommandResult> {
    return this.commands.run(command, options)
  }

  #call({ signal }: Cancellable = {}) {
    return { path: { id: this.id }, signal }
  }

  async #note(answer: Promise<SandboxInfo>): Promise<SandboxInfo> {
    return (this.info = await answer)
  }

  refresh(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('GET /sandboxes/{id}', this.#call(options)))
  }

  /** Changes its name, labels or timers. A label that is null is removed. */
  update({ signal, ...body }: UpdateOptions): Promise<SandboxInfo> {
    const call = { ...this.#call({ signal }), body }
    return this.#note(this.#transport.json('PATCH /sandboxes/{id}', call))
  }

  /** Deletes it and its disk. One that is already gone is no error. */
  async delete(options?: Cancellable): Promise<void> {
    try {
      const call = { ...this.#call(options), repeatable: true }
      await this.#transport.send('DELETE /sandboxes/{id}', call)
    } catch (error) {
      if (!hasCode(error, 'not_found')) throw error
    }
  }

  /** CPU, memory and disk, as the guest reports them. */
  usage(options?: Cancellable): Promise<Usage> {
    return this.#transport.json('GET /sandboxes/{id}/usage', this.#call(options))
  }

  /** The files that differ from its template, or from a snapshot. It is not woken. */
  changes({ signal, ...body }: ChangesOptions = {}): Promise<FileChanges> {
    const call = { ...this.#call({ signal }), body, repeatable: true }
    return this.#transport.json('POST /sandboxes/{id}/changes', call)
  }

  /** Stops its CPUs, and keeps its memory on the host. */
  pause(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('POST /sandboxes/{id}/pause', this.#call(options)))
  }

  /** Stores it durably, and ends its VM. */
  suspend(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('POST /sandboxes/{id}/suspend', this.#call(options)))
  }

  resume(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('POST /sandboxes/{id}/resume', this.#call(options)))
  }

  reboot(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('POST /sandboxes/{id}/reboot', this.#call(options)))
  }

  /** Reboots it at another size. */
  resize({ signal, ...body }: ResizeOptions): Promise<SandboxInfo> {
    const call = { ...this.#call({ signal }), body }
    return this.#note(this.#transport.json('POST /sandboxes/{id}/resize', call))
  }

  /** Copies it, with its running processes. The copies outlive it. */
  fork(count = 1, { idempotencyKey, signal, ...fields }: ForkOptions = {}): Promise<Sandbox[]> {
    const call = { body: { ...fields, count }, headers: idempotent(idempotencyKey) }
    return make(
      async (signal, retrying) => {
        const whole = { ...this.#call({ signal }), ...call, retrying }
        const { sandboxes } = await this.#transport.json('POST /sandboxes/{id}/fork', whole)
        return sandboxes.map((info) => new Sandbox(this.#transport, info))
      },
      { idempotencyKey, signal },
    )
  }

  /** Stores its disk and memory, for `rollback` or for `create({ snapshot })`. */
  snapshot({ idempotencyKey, signal, ...body }: SnapshotOptions = {}): Promise<Snapshot> {
    const call = { ...this.#call({ signal }), body, headers: idempotent(idempotencyKey) }
    return this.#transport.json('POST /sandboxes/{id}/snapshots', call)
  }

  /** Takes it back to a snapshot, which is given by its name or id. */
  rollback(snapshot: string, { signal, ...fields }: RollbackOptions = {}): Promise<SandboxInfo> {
    const call = { ...this.#call({ signal }), body: { ...fields, snapshot } }
    return this.#note(this.#transport.json('POST /sandboxes/{id}/rollback', call))
  }

  /** Lets it use a secret. With `env`, that variable gets a placeholder in every command. */
  attachSecret(name: string, { signal, ...body }: AttachOptions = {}): Promise<SandboxInfo> {
    const call = { path: { id: this.id, name }, body, signal, repeatable: true }
    return this.#note(this.#transport.json('PUT /sandboxes/{id}/secrets/{name}', call))
  }

  detachSecret(name: string, { signal }: Cancellable = {}): Promise<SandboxInfo> {
    const call = { path: { id: this.id, name }, signal }
    return this.#note(this.#transport.json('DELETE /sandboxes/{id}/secrets/{name}', call))
  }

  /** Cuts off its egress and secrets, and takes a snapshot. Until `release`, it cannot be deleted. */
  quarantine(options?: Cancellable): Promise<SandboxInfo> {
    const call = { ...this.#call(options), repeatable: true }
    return this.#note(this.#transport.json('PUT /sandboxes/{id}/quarantine', call))
  }

  /** For admins: ends a quarantine. */
  release(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(
      this.#transport.json('DELETE /sandboxes/{id}/quarantine', this.#call(options)),
    )
  }

  /** For admins: lifts the marks that have narrowed its egress. */
  widen(options?: Cancellable): Promise<SandboxInfo> {
    return this.#note(this.#transport.json('DELETE /sandboxes/{id}/narrowing', this.#call(options)))
  }

  /** Opens it to a `user`, or to the whole `project`. */
  share({ signal, ...whom }: ShareOptions): Promise<SandboxInfo> {
    const call = { ...this.#call({ signal }), body: { ...whom, shared: true } }
    return this.#note(this.#transport.json('POST /sandboxes/{id}/share', call))
  }

  unshare({ signal, ...whom }: ShareOptions): Promise<SandboxInfo> {
    const call = { ...this.#call({ signal }), body: { ...whom, shared: false } }
    return this.#note(this.#transport.json('POST /sandboxes/{id}/share', call))
  }

  /** For admins. It needs a reason, unless the owner has been offboarded. */
  handOver(owner: string, options: { reason?: string } & Cancellable = {}): Promise<SandboxInfo> {
    const headers = { 'X-Bulkhead-Reason': options.reason }
    const call = { ...this.#call(options), body: { owner }, headers }
    return this.#note(this.#transport.json('PUT /sandboxes/{id}/owner', call))
  }
}

/** The sandboxes of a client's project. */
export class Sandboxes {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  async create({ idempotencyKey, signal, ...fields }: CreateOptions = {}): Promise<Sandbox> {
    const call = { body: gatherRules(fields), headers: idempotent(idempotencyKey) }
    return make(
      async (signal, retrying) => {
        const info = await this.#transport.json('POST /sandboxes', { ...call, signal, retrying })
        return new Sandbox(this.#transport, info)
      },
      { idempotencyKey, signal },
    )
  }

  /** Takes a whole id or a name. A name that several owners use means the caller's own sandbox. */
  async get(idOrName: string, { signal }: Cancellable = {}): Promise<Sandbox> {
    try {
      const call = { path: { id: idOrName }, signal }
      return new Sandbox(this.#transport, await this.#transport.json('GET /sandboxes/{id}', call))
    } catch (error) {
      if (!hasCode(error, 'not_found')) throw error
    }
    const quoted = JSON.stringify(idOrName)
    const named = await this.#named(idOrName, { signal })
    const [found] = named.length > 1 ? await this.#named(idOrName, { mine: true, signal }) : named
    if (found) return found
    if (named.length > 1)
      throw errorFor('conflict', `${named.length} owners have a sandbox ${quoted}; give its id`)
    throw errorFor('not_found', `the project has no sandbox with the id or name ${quoted}`, {
      status: 404,
    })
  }

  async #named(name: string, filter: SandboxFilter): Promise<Sandbox[]> {
    const matches = await this.list({ ...filter, match: name }).all()
    return matches.filter((each) => each.name === name && each.state !== 'deleting')
  }

  /** Oldest first. */
  list({ signal, state, labels, ...filter }: SandboxFilter = {}): List<Sandbox> {
    return new List(async (cursor) => {
      if ('label' in filter) throw invalid('in place of label, give labels: { team: "red" }')
      const query = {
        ...filter,
        label: labelPairs(labels),
        state: state && [state].flat().join(','),
        cursor,
      }
      const page = await this.#transport.json('GET /sandboxes', { query, signal })
      const items = page.sandboxes.map((info) => new Sandbox(this.#transport, info))
      return { items, next: page.nextCursor }
    })
  }
}
