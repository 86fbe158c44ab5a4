/** Keys, users, the provider's groups, and logging in. */
import { List } from './pages.js'
import { sleep } from './retry.js'
import type { AnswerOf, BodyOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Cancellable, Holdings, Key, Login, Quota, Role, User } from './types.js'

export type KeyOptions = Omit<BodyOf<'POST /keys'>, 'name'> & Cancellable
export type UserOptions = Omit<BodyOf<'POST /users'>, 'name'> & Cancellable
export type Group = AnswerOf<'GET /groups'>['groups'][number]
export type GroupOptions = { project?: string } & Cancellable
export type PendingLogin = AnswerOf<'POST /login'>
export type FinishOptions = Omit<BodyOf<'POST /login/finish'>, 'handle'> & Cancellable

export class Keys {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Only this answer has the key itself, as `key`. */
  create(name: string, { signal, ...fields }: KeyOptions = {}): Promise<Key> {
    return this.#transport.json('POST /keys', { body: { ...fields, name }, signal })
  }

  list({ signal }: Cancellable = {}): List<Key> {
    return new List(async (cursor) => {
      const page = await this.#transport.json('GET /keys', { query: { cursor }, signal })
      return { items: page.keys, next: page.nextCursor }
    })
  }

  /** The keys that it has made end too, unless they are kept. */
  revoke(
    id: string,
    { signal, ...query }: { keepChildren?: boolean } & Cancellable = {},
  ): Promise<void> {
    return this.#transport.send('DELETE /keys/{id}', { path: { id }, query, signal })
  }
}

export class Users {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  add(name: string, { signal, ...fields }: UserOptions = {}): Promise<User> {
    return this.#transport.json('POST /users', { body: { ...fields, name }, signal })
  }

  list({ signal }: Cancellable = {}): List<User> {
    return new List(async (cursor) => {
      const page = await this.#transport.json('GET /users', { query: { cursor }, signal })
      return { items: page.users, next: page.nextCursor }
    })
  }

  grant(user: string, project: string, role: Role, { signal }: Cancellable = {}): Promise<User> {
    const call = { path: { user, name: project }, body: { role }, signal, repeatable: true }
    return this.#transport.json('PUT /users/{user}/grants/{name}', call)
  }

  /** Takes the user's role in a project away. */
  revoke(user: string, project: string, { signal }: Cancellable = {}): Promise<void> {
    const call = { path: { user, name: project }, signal }
    return this.#transport.send('DELETE /users/{user}/grants/{name}', call)
  }

  quota(user: string, { signal }: Cancellable = {}): Promise<Quota> {
    return this.#transport.json('GET /users/{user}/quota', { path: { user }, signal })
  }

  /** Replaces all the user's limits. One that is left out is lifted. */
  setQuota(
    user: string,
    limits: BodyOf<'PUT /users/{user}/quota'>,
    { signal }: Cancellable = {},
  ): Promise<Quota> {
    const call = { path: { user }, body: limits, signal, repeatable: true }
    return this.#transport.json('PUT /users/{user}/quota', call)
  }

  /** What `offboard` would end, suspend and keep. */
  holdings(user: string, { signal }: Cancellable = {}): Promise<Holdings> {
    return this.#transport.json('GET /users/{user}/holdings', { path: { user }, signal })
  }

  offboard(user: string, { signal }: Cancellable = {}): Promise<Holdings> {
    const call = { path: { user }, signal, repeatable: true }
    return this.#transport.json('POST /users/{user}/offboard', call)
  }
}

/** The groups of the OpenID provider that have roles. A change returns all of them. */
export class Groups {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  async list({ signal }: Cancellable = {}): Promise<Group[]> {
    return (await this.#transport.json('GET /groups', { signal })).groups
  }

  async map(group: string, role: Role, { project, signal }: GroupOptions = {}): Promise<Group[]> {
    const body = { group, project, role }
    return (await this.#transport.json('PATCH /groups', { body, signal })).groups
  }

  /** Takes the group's role in the project away. */
  async unmap(group: string, { project, signal }: GroupOptions = {}): Promise<Group[]> {
    return (await this.#transport.json('PATCH /groups', { body: { group, project }, signal }))
      .groups
  }
}

/** A login is a key, which the server renews by itself. Only `logout` needs a client that has one. */
export class Logins {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  methods({ signal }: Cancellable = {}): Promise<AnswerOf<'GET /login'>> {
    return this.#transport.json('GET /login', { signal })
  }

  /** The ticket of a link that opens a browser's session once, with this key's rights. */
  link({ signal }: Cancellable = {}): Promise<AnswerOf<'POST /sessions/links'>> {
    return this.#transport.json('POST /sessions/links', { signal })
  }

  /** For a page of the API's origin. Send the answer's `proof` as the header X-Bulkhead-Session. */
  openSession({
    signal,
    ...body
  }: BodyOf<'POST /sessions'> & Cancellable): Promise<AnswerOf<'POST /sessions'>> {
    return this.#transport.json('POST /sessions', { body, signal })
  }

  /** Send the person to the answer's `url`. With `redirectUri` it is the code flow, else the device flow. */
  begin({ signal, ...body }: BodyOf<'POST /login'> & Cancellable = {}): Promise<PendingLogin> {
    return this.#transport.json('POST /login', { body, signal })
  }

  /** In the device flow it waits for the person. The code flow needs `code` and `codeVerifier`. */
  async finish(
    pending: Pick<PendingLogin, 'handle' | 'interval'>,
    { signal, ...fields }: FinishOptions = {},
  ): Promise<Login> {
    const body = { ...fields, handle: pending.handle }
    for (let seconds = pending.interval ?? 5; ;) {
      const answer = await this.#transport.json('POST /login/finish', { body, signal })
      if ('key' in answer) return answer
      if (answer.slowDown) seconds += 5
      await sleep(seconds * 1000, signal)
    }
  }

  /** Trades a CI job's OIDC token for a key that lasts an hour. */
  trade(keyId: string, token: string, { signal }: Cancellable = {}): Promise<Login> {
    return this.#transport.json('POST /login/trade', { body: { keyId, token }, signal })
  }

  logout({ signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('POST /logout', { signal })
  }
}
