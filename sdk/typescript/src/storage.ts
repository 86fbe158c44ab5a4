/** Snapshots and volumes. */
import { List } from './pages.js'
import type { QueryOf } from './routes.js'
import type { ShareOptions } from './sandbox.js'
import type { Transport } from './transport.js'
import type { Cancellable, Data, Snapshot, Volume } from './types.js'

export type SnapshotFilter = Omit<QueryOf<'GET /snapshots'>, 'cursor'> & Cancellable
export type ImportOptions = QueryOf<'POST /snapshots'> & Cancellable

/** Each call takes a snapshot's name or id. `sandbox.snapshot()` makes one. */
export class Snapshots {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Oldest first. */
  list({ signal, ...filter }: SnapshotFilter = {}): List<Snapshot> {
    return new List(async (cursor) => {
      const call = { query: { ...filter, cursor }, signal }
      const page = await this.#transport.json('GET /snapshots', call)
      return { items: page.snapshots, next: page.nextCursor }
    })
  }

  get(snapshot: string, { signal }: Cancellable = {}): Promise<Snapshot> {
    return this.#transport.json('GET /snapshots/{snapshot}', { path: { snapshot }, signal })
  }

  delete(snapshot: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /snapshots/{snapshot}', { path: { snapshot }, signal })
  }

  /** The snapshot as one file, which `import` takes. */
  export(snapshot: string, { signal }: Cancellable = {}): Promise<ReadableStream<Uint8Array>> {
    return this.#transport.stream('GET /snapshots/{snapshot}/export', {
      path: { snapshot },
      signal,
    })
  }

  import(data: Data, { signal, ...query }: ImportOptions = {}): Promise<Snapshot> {
    return this.#transport.json('POST /snapshots', { query, data, signal })
  }

  /** Opens it to a `user`, or to the whole `project`. */
  share(snapshot: string, { signal, ...whom }: ShareOptions): Promise<Snapshot> {
    const call = { path: { snapshot }, body: { ...whom, shared: true }, signal }
    return this.#transport.json('POST /snapshots/{snapshot}/share', call)
  }

  unshare(snapshot: string, { signal, ...whom }: ShareOptions): Promise<Snapshot> {
    const call = { path: { snapshot }, body: { ...whom, shared: false }, signal }
    return this.#transport.json('POST /snapshots/{snapshot}/share', call)
  }

  /** For admins. It needs a reason, unless the owner has been offboarded. */
  handOver(
    snapshot: string,
    owner: string,
    { reason, signal }: { reason?: string } & Cancellable = {},
  ): Promise<Snapshot> {
    const headers = { 'X-Bulkhead-Reason': reason }
    const call = { path: { snapshot }, body: { owner }, headers, signal }
    return this.#transport.json('PUT /snapshots/{snapshot}/owner', call)
  }
}

/** A sandbox mounts one with `volumes: [{ name, path }]`. */
export class Volumes {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  create(
    name: string,
    { signal, ...size }: { sizeMib?: number } & Cancellable = {},
  ): Promise<Volume> {
    return this.#transport.json('POST /volumes', { body: { ...size, name }, signal })
  }

  /** Each sandbox that mounts it from now on is narrowed to the profile. */
  narrow(volume: string, profile: string, { signal }: Cancellable = {}): Promise<Volume> {
    const call = { path: { volume }, body: { profile }, signal, repeatable: true }
    return this.#transport.json('PUT /volumes/{volume}/narrowing', call)
  }

  /** For admins: lifts its marks. */
  widen(volume: string, { signal }: Cancellable = {}): Promise<Volume> {
    return this.#transport.json('DELETE /volumes/{volume}/narrowing', { path: { volume }, signal })
  }

  async list({ signal }: Cancellable = {}): Promise<Volume[]> {
    return (await this.#transport.json('GET /volumes', { signal })).volumes
  }

  get(volume: string, { signal }: Cancellable = {}): Promise<Volume> {
    return this.#transport.json('GET /volumes/{volume}', { path: { volume }, signal })
  }

  /** No sandbox may have it mounted. */
  delete(volume: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /volumes/{volume}', { path: { volume }, signal })
  }
}
