/** The organisation's projects, and what an admin sets for each. */
import type { AnswerOf, BodyOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Cancellable, Policy, Project, Quota, Rules, Tripwires } from './types.js'

export type E2bDefaults = AnswerOf<'GET /projects/{name}/e2b'>

export class Projects {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** The one that this client acts in. */
  current({ signal }: Cancellable = {}): Promise<Project> {
    return this.#transport.json('GET /project', { signal })
  }

  async list({ signal }: Cancellable = {}): Promise<Project[]> {
    return (await this.#transport.json('GET /projects', { signal })).projects
  }

  /** Makes it, unless it exists. */
  create(name: string, { signal }: Cancellable = {}): Promise<Project> {
    return this.#transport.json('PUT /projects/{name}', {
      path: { name },
      signal,
      repeatable: true,
    })
  }

  quota(name: string, { signal }: Cancellable = {}): Promise<Quota> {
    return this.#transport.json('GET /projects/{name}/quota', { path: { name }, signal })
  }

  /** Replaces all its limits. One that is left out is lifted. */
  setQuota(
    name: string,
    limits: BodyOf<'PUT /projects/{name}/quota'>,
    { signal }: Cancellable = {},
  ): Promise<Quota> {
    const call = { path: { name }, body: limits, signal, repeatable: true }
    return this.#transport.json('PUT /projects/{name}/quota', call)
  }

  /** The policy that none of its sandboxes can exceed, if it has one. */
  async ceiling(name: string, { signal }: Cancellable = {}): Promise<Policy | undefined> {
    const call = { path: { name }, signal }
    return (await this.#transport.json('GET /projects/{name}/ceiling', call)).ceiling
  }

  setCeiling(name: string, ceiling: Rules, { signal }: Cancellable = {}): Promise<void> {
    // Left out, it would remove the ceiling.
    const call = { path: { name }, body: { ceiling: { ...ceiling } }, signal, repeatable: true }
    return this.#transport.send('PUT /projects/{name}/ceiling', call)
  }

  removeCeiling(name: string, { signal }: Cancellable = {}): Promise<void> {
    const call = { path: { name }, body: {}, signal, repeatable: true }
    return this.#transport.send('PUT /projects/{name}/ceiling', call)
  }

  tripwires(name: string, { signal }: Cancellable = {}): Promise<Tripwires> {
    return this.#transport.json('GET /projects/{name}/tripwires', { path: { name }, signal })
  }

  /** Replaces those that hold in all of its sandboxes. */
  setTripwires(
    name: string,
    body: BodyOf<'PUT /projects/{name}/tripwires'>,
    { signal }: Cancellable = {},
  ): Promise<Tripwires> {
    const call = { path: { name }, body, signal, repeatable: true }
    return this.#transport.json('PUT /projects/{name}/tripwires', call)
  }

  /** Whether a sandbox's owner may grant its requests. */
  async ownersApprove(name: string, { signal }: Cancellable = {}): Promise<boolean> {
    const call = { path: { name }, signal }
    return (await this.#transport.json('GET /projects/{name}/approvals', call)).ownersApprove
  }

  setOwnersApprove(
    name: string,
    ownersApprove: boolean,
    { signal }: Cancellable = {},
  ): Promise<void> {
    const call = { path: { name }, body: { ownersApprove }, signal, repeatable: true }
    return this.#transport.send('PUT /projects/{name}/approvals', call)
  }

  e2bDefaults(name: string, { signal }: Cancellable = {}): Promise<E2bDefaults> {
    return this.#transport.json('GET /projects/{name}/e2b', { path: { name }, signal })
  }

  setE2bDefaults(
    name: string,
    defaults: BodyOf<'PUT /projects/{name}/e2b'>,
    { signal }: Cancellable = {},
  ): Promise<E2bDefaults> {
    const call = { path: { name }, body: defaults, signal, repeatable: true }
    return this.#transport.json('PUT /projects/{name}/e2b', call)
  }
}
