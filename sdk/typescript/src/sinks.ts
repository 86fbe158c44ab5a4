/** Sinks, to which Bulkhead sends a project's records. */
import type { BodyOf } from './routes.js'
import { sealFor } from './secrets.js'
import type { Transport } from './transport.js'
import type { Cancellable, Project, Sink } from './types.js'

export type SinkOptions = Exclude<BodyOf<'PUT /sinks/{name}'>, { sealed: string }> & Cancellable

/** Any key may list them. The rest needs an admin of the project. */
export class Sinks {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /**
   * Adds a sink, or replaces its whole definition. One with a token is sealed here. A sink keeps
   * its place among the records, unless `since` gives it another.
   */
  async set(name: string, { signal, ...definition }: SinkOptions): Promise<Sink> {
    const place = ({ organisation, project }: Project) =>
      `${organisation}/${project}/+sinks/${name}`
    // As a file or a variable leaves it.
    const token = definition.token?.trim()
    const body = token
      ? { sealed: await sealFor(this.#transport, place, { ...definition, token }, signal) }
      : definition
    return this.#transport.json('PUT /sinks/{name}', { path: { name }, body, signal })
  }

  /** One that is failing has `failure`. */
  async list({ signal }: Cancellable = {}): Promise<Sink[]> {
    return (await this.#transport.json('GET /sinks', { signal })).sinks
  }

  /** Sends it a test record. A failure throws SinkFailed. */
  test(name: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('POST /sinks/{name}/test', { path: { name }, signal })
  }

  delete(name: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /sinks/{name}', { path: { name }, signal })
  }
}
