/** The records: what sandboxes and people have done, as one stream or a page at a time. */
import { errorFor } from './codes.js'
import { follow } from './events.js'
import { List, type Page } from './pages.js'
import type { AnswerOf, QueryOf, Schemas } from './routes.js'
import type { Transport } from './transport.js'
import type {
  ActionRecord,
  Activity,
  Cancellable,
  EgressRecord,
  FoundRecord,
  LifecycleRecord,
  SecretRecord,
} from './types.js'

interface Kinds {
  lifecycle: LifecycleRecord
  egress: EgressRecord
  secret: SecretRecord
  action: ActionRecord
}

interface Notices {
  ready: unknown
  missing: Schemas['Missing']
}

export type EvidenceKey = Schemas['EvidenceKey']
export type RecordKind = keyof Kinds

/** Give `cursor` to a later call to go on after this record. */
export type RecordEvent<Kind extends RecordKind = RecordKind> = {
  [Each in Kind]: { kind: Each; record: Kinds[Each]; cursor: string }
}[Kind]

export interface RecordFilter<Kind extends RecordKind = RecordKind> extends Cancellable {
  /** By default all. */
  kinds?: readonly Kind[]
  /** A sandbox's id. */
  sandbox?: string
  /** Without this or `cursor`, it begins at the oldest record. */
  since?: Date | string
  cursor?: string
  /** In a cluster, it is told of each host that does not answer. Without it, `read` throws. */
  onMissing?: (node: string) => void
}

export type EventFilter = Pick<RecordFilter, 'sandbox' | 'since' | 'signal'> & { follow?: boolean }
export type AuditFilter = Omit<QueryOf<'GET /audit/egress'>, 'cursor'> & Cancellable

export interface SearchFilter
  extends Omit<QueryOf<'GET /records/search'>, 'cursor' | 'kinds'>, Cancellable {
  kinds?: readonly RecordKind[]
}

export interface SearchPage extends Page<FoundRecord> {
  /** On the first page. Give it to `follow` as `cursor`, to get just the records that are newer. */
  followCursor?: string
  /** In a cluster, the hosts that did not answer. */
  missing: string[]
}

export interface AuditPage<T> extends Page<T> {
  /** Unlike `next`, it is there on the last page too, to ask later for what is new. */
  cursor: string
  /** In a cluster, the hosts that did not answer. Later pages have their records. */
  missing?: string[]
}

type AuditAnswer<T> = { records: T[]; cursor: string; more: boolean; missing?: string[] }

function auditList<T>(
  { signal, ...filter }: AuditFilter,
  ask: (call: { query: QueryOf<'GET /audit/egress'> } & Cancellable) => Promise<AuditAnswer<T>>,
): List<T, AuditPage<T>> {
  return new List(async (after) => {
    const { records, cursor, more, missing } = await ask({
      query: { ...filter, cursor: after },
      signal,
    })
    return { items: records, next: more ? cursor : undefined, cursor, missing }
  })
}

/** Missing hosts are named last, so all other records have come by then. */
function lacking(node: string): never {
  throw errorFor(
    'unavailable',
    `the records of the host ${node} are missing, since it does not answer`,
  )
}

export class Records {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** The stored records. */
  read<Kind extends RecordKind = RecordKind>(filter: RecordFilter<Kind> = {}) {
    return this.#stream(filter, false)
  }

  /** The stored records, and then each new one, until the loop ends or the signal is aborted. */
  follow<Kind extends RecordKind = RecordKind>(filter: RecordFilter<Kind> = {}) {
    return this.#stream(filter, true)
  }

  async *#stream<Kind extends RecordKind>(
    { kinds, onMissing, signal, ...filter }: RecordFilter<Kind>,
    following: boolean,
  ): AsyncGenerator<RecordEvent<Kind>, void> {
    const open = (cursor = filter.cursor) => {
      const query = { ...filter, kinds: kinds?.join(','), cursor, follow: following }
      return this.#transport.open('GET /records', { query, signal })
    }
    const source = { open, finite: !following, signal }
    for await (const { name, data, id } of follow<Kinds & Notices>(this.#transport, source))
      if (name === 'missing') (onMissing ?? (following ? undefined : lacking))?.(data.node)
      else if (name !== 'ready') yield { kind: name, record: data, cursor: id } as RecordEvent<Kind>
  }

  /** The stored records that match, newest first. */
  search({ kinds, signal, ...filter }: SearchFilter = {}): List<FoundRecord, SearchPage> {
    return new List(async (cursor) => {
      const call = { query: { ...filter, kinds: kinds?.join(','), cursor }, signal }
      const { records, nextCursor, ...rest } = await this.#transport.json(
        'GET /records/search',
        call,
      )
      return { items: records, next: nextCursor, ...rest }
    })
  }

  /** Counts the gateway's decisions and the uses of secrets, by default for each of 24 hours. */
  activity({ signal, ...query }: QueryOf<'GET /activity'> & Cancellable = {}): Promise<Activity> {
    return this.#transport.json('GET /activity', { query, signal })
  }

  /** Only changes of state. It follows them from now, unless `since` or `follow` says otherwise. */
  async *lifecycle({ signal, ...filter }: EventFilter = {}): AsyncGenerator<LifecycleRecord, void> {
    let began: Date | undefined
    const open = (lastId?: string) => {
      // If the connection drops before an event has given an id, "now" must not move on.
      const query = { ...filter, since: filter.since ?? (lastId ? undefined : began) }
      began ??= new Date()
      const headers = { 'Last-Event-ID': lastId }
      return this.#transport.open('GET /events', { query, headers, signal })
    }
    const source = { open, finite: filter.follow === false, signal }
    for await (const event of follow<Kinds & Notices>(this.#transport, source))
      if (event.name === 'lifecycle') yield event.data
  }

  /** The gateway's decisions. */
  egress(filter: AuditFilter = {}): List<EgressRecord, AuditPage<EgressRecord>> {
    return auditList(filter, (call) => this.#transport.json('GET /audit/egress', call))
  }

  /** The uses, refusals and changes of secrets. */
  secrets(filter: AuditFilter = {}): List<SecretRecord, AuditPage<SecretRecord>> {
    return auditList(filter, (call) => this.#transport.json('GET /audit/secrets', call))
  }

  actions(filter: AuditFilter = {}): List<ActionRecord, AuditPage<ActionRecord>> {
    return auditList(filter, (call) => this.#transport.json('GET /audit/actions', call))
  }

  /** Verifies the audit chain. It needs a key of the organisation `default`. */
  verify({ signal }: Cancellable = {}): Promise<AnswerOf<'POST /audit/verify'>> {
    return this.#transport.json('POST /audit/verify', { signal, repeatable: true })
  }

  /** A sandbox's signed history, for `bulkhead evidence verify`. It may have been deleted. */
  exportEvidence(id: string, { signal }: Cancellable = {}): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.stream('GET /sandboxes/{id}/evidence', { path: { id }, signal })
  }

  /** The public keys that verify evidence. The first signs new files. */
  async evidenceKeys({ signal }: Cancellable = {}): Promise<EvidenceKey[]> {
    return (await this.#transport.json('GET /evidence/keys', { signal })).keys
  }
}
