/** What a policy would have done with a sandbox's recorded attempts. The API decides each one. */
import {
  type Client,
  type Decision,
  type EgressRecord,
  InvalidArgument,
  type Policy,
} from 'bulkhead-sdk'
import { mapFew } from '../../data/several'
import { attemptOf } from '../../text/records'

const RECORDS_MAX = 10_000
const ATTEMPTS_MAX = 300

export type Outcome = 'allowed' | 'asks' | 'denied'

export interface Effect {
  attempt: string
  count: number
  before: Outcome
  after: Outcome
}

export interface Preview {
  effects: Effect[]
  /** There are older attempts, which it has not tried. */
  isPartial: boolean
}

/** A policy that narrows another allows only what both do. */
export async function decide(
  client: Client,
  sandbox: string,
  { within, ...own }: Policy,
  attempt: string,
): Promise<Decision> {
  const decision = await client.checkEgress(attempt, { sandbox, policy: own })
  if (!within || !decision.allowed) return decision
  const outer = await decide(client, sandbox, within, attempt)
  return outer.allowed && !outer.asks ? decision : outer
}

function outcomeOf({ allowed, asks }: Decision): Outcome {
  return asks ? 'asks' : allowed ? 'allowed' : 'denied'
}

/** A request says more than its connection does, and that more than its lookup. */
function finest(records: EgressRecord[]): EgressRecord[] {
  const place = ({ host, port }: EgressRecord) => `${host ?? ''} ${port ?? ''}`
  const reached = new Set(records.filter(({ kind }) => kind !== 'lookup').map(({ host }) => host))
  const asked = new Set(records.filter(({ kind }) => kind === 'request').map(place))
  return records.filter((record) =>
    record.kind === 'lookup'
      ? !reached.has(record.host)
      : record.kind === 'request' || (record.kind === 'connection' && !asked.has(place(record))),
  )
}

export async function preview(
  client: Client,
  sandbox: string,
  from: Policy,
  to: Policy,
): Promise<Preview> {
  // Even without any records, a rule that is not well formed is refused here.
  await decide(client, sandbox, to, 'example.com')
  const records: EgressRecord[] = []
  for await (const found of client.records.search({ sandbox, kinds: ['egress'], limit: 1000 }))
    if (found.kind === 'egress' && records.push(found.record) === RECORDS_MAX) break

  const counts = new Map<string, number>()
  for (const record of finest(records))
    counts.set(attemptOf(record), (counts.get(attemptOf(record)) ?? 0) + record.count)
  const effects = await mapFew([...counts].slice(0, ATTEMPTS_MAX), async ([attempt, count]) => {
    const under = (policy: Policy) =>
      decide(client, sandbox, policy, attempt).then(outcomeOf, (error: unknown): Outcome => {
        // The guest has sent something that no rule can name.
        if (error instanceof InvalidArgument) return 'denied'
        throw error
      })
    return { attempt, count, before: await under(from), after: await under(to) }
  })
  return { effects, isPartial: records.length === RECORDS_MAX || counts.size > ATTEMPTS_MAX }
}
