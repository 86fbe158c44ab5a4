/** Egress policies, and the approvals that they ask for. */
import { invalid } from './codes.js'
import { follow } from './events.js'
import { List } from './pages.js'
import type { AnswerOf, BodyOf, QueryOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Approval, Cancellable, LifecycleRecord, Policy, Rules } from './types.js'

const LISTS = ['allow', 'deny', 'ask', 'profiles', 'tripwires', 'narrow'] as const

/** These stand among a call's options, and add to `policy` if that is given. */
export interface RuleOptions extends Pick<
  Rules,
  (typeof LISTS)[number] | 'internet' | 'budgetBytes'
> {
  policy?: Rules
}

export type WithRules<T> = Omit<T, 'egress'> & RuleOptions

/** Gathers a call's rules under `egress`, where the API takes them. */
export function gatherRules<T extends RuleOptions>(options: T) {
  const { policy, allow, deny, ask, profiles, tripwires, narrow, internet, budgetBytes, ...rest } =
    options
  // The API's own name would be overwritten below, and its deny rules lost.
  if ('egress' in rest) throw invalid('give the rules of egress as policy')
  const lists = { allow, deny, ask, profiles, tripwires, narrow }
  const egress: Rules = { ...policy, ...(internet !== undefined && { internet }) }
  if (budgetBytes !== undefined) egress.budgetBytes = budgetBytes
  for (const name of LISTS) {
    const rules = lists[name]
    if (rules === undefined) continue
    if (!Array.isArray(rules satisfies unknown)) throw invalid(`${name} must be an array of texts`)
    egress[name] = [...(egress[name] ?? []), ...rules]
  }
  return policy || Object.keys(egress).length > 0 ? { ...rest, egress } : rest
}

export type CheckOptions = WithRules<Omit<BodyOf<'POST /egress/check'>, 'attempt'>> & Cancellable
export type Decision = AnswerOf<'POST /egress/check'>
export type Suggestion = AnswerOf<'GET /sandboxes/{id}/egress/suggestions'>['rules'][number]

export async function checkEgress(
  transport: Transport,
  attempt: string,
  { signal, ...options }: CheckOptions,
): Promise<Decision> {
  const body = { ...gatherRules(options), attempt }
  return transport.json('POST /egress/check', { body, signal, repeatable: true })
}

export async function suggestEgress(
  transport: Transport,
  id: string,
  { signal }: Cancellable,
): Promise<Suggestion[]> {
  const call = { path: { id }, signal }
  return (await transport.json('GET /sandboxes/{id}/egress/suggestions', call)).rules
}

/** One sandbox's policy. A change applies at once, and returns the whole policy. */
export class SandboxEgress {
  readonly #transport: Transport
  readonly #path: { id: string }

  constructor(transport: Transport, id: string) {
    this.#transport = transport
    this.#path = { id }
  }

  async get({ signal }: Cancellable = {}): Promise<Policy> {
    const call = { path: this.#path, signal }
    return (await this.#transport.json('GET /sandboxes/{id}', call)).egress ?? {}
  }

  set(rules: Rules, { signal }: Cancellable = {}): Promise<Policy> {
    const call = { path: this.#path, body: rules, signal, repeatable: true }
    return this.#transport.json('PUT /sandboxes/{id}/egress', call)
  }

  /** Adds rules and removes others, in one step. */
  change(body: { add?: Rules; remove?: Rules }, { signal }: Cancellable = {}): Promise<Policy> {
    return this.#transport.json('PATCH /sandboxes/{id}/egress', { path: this.#path, body, signal })
  }

  add(rules: Rules, options?: Cancellable): Promise<Policy> {
    return this.change({ add: rules }, options)
  }

  remove(rules: Rules, options?: Cancellable): Promise<Policy> {
    return this.change({ remove: rules }, options)
  }

  /** Explains what would happen to an attempt such as "POST https://example.com/a". */
  check(attempt: string, { signal }: Cancellable = {}): Promise<Decision> {
    return checkEgress(this.#transport, attempt, { sandbox: this.#path.id, signal })
  }

  /** The narrowest rules that allow what it has tried. */
  suggest(options: Cancellable = {}): Promise<Suggestion[]> {
    return suggestEgress(this.#transport, this.#path.id, options)
  }
}

export type ApprovalFilter = Omit<QueryOf<'GET /approvals'>, 'cursor'> & Cancellable
export type GrantOptions = BodyOf<'POST /approvals/{approval}/grant'> & Cancellable

export class Approvals {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  list({ signal, ...filter }: ApprovalFilter = {}): List<Approval> {
    return new List(async (cursor) => {
      const call = { query: { ...filter, cursor }, signal }
      const page = await this.#transport.json('GET /approvals', call)
      return { items: page.approvals, next: page.nextCursor }
    })
  }

  /** Each approval that is pending, and then each new one, until the loop ends or the signal is aborted. */
  async *watch({
    sandbox,
    signal,
  }: Pick<ApprovalFilter, 'sandbox' | 'signal'> = {}): AsyncGenerator<Approval, void> {
    const open = () => this.#transport.open('GET /events', { query: { sandbox }, signal })
    let known = new Set<string>()
    // Each connection begins with `ready`, so the list is also read after a drop.
    for await (const event of follow<{ ready: unknown; lifecycle: LifecycleRecord }>(
      this.#transport,
      { open, signal },
    )) {
      if (event.name === 'lifecycle' && !event.data.type.startsWith('approval.')) continue
      const pending = await this.list({ sandbox, state: 'pending', signal }).all()
      yield* pending.filter(({ id }) => !known.has(id))
      known = new Set(pending.map(({ id }) => id))
    }
  }

  /** Without `once` or `durationMs`, the grant lasts as long as the sandbox. */
  grant(id: string, { signal, ...body }: GrantOptions = {}): Promise<Approval> {
    const call = { path: { approval: id }, body, signal }
    return this.#transport.json('POST /approvals/{approval}/grant', call)
  }

  /** Refuses a request, or takes a grant back. */
  deny(id: string, { signal }: Cancellable = {}): Promise<Approval> {
    return this.#transport.json('POST /approvals/{approval}/deny', {
      path: { approval: id },
      signal,
    })
  }
}
