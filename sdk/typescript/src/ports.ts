/** The ports of a sandbox: HTTP through the API, links for browsers, and plain TCP. */
import { invalid } from './codes.js'
import type { Tunnel } from './platform.js'
import type { BodyOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Cancellable } from './types.js'

export type TokenOptions = BodyOf<'POST /sandboxes/{id}/port-token'> & Cancellable

function checkPort(port: number): number {
  if (Number.isInteger(port) && port >= 1 && port <= 65535) return port
  throw invalid(`a port is a number from 1 to 65535, not ${port}`)
}

/** The origin under which the API serves a sandbox's port. */
export function portOrigin(api: string, id: string, port: number): string {
  const url = new URL(api)
  const isLoopback = /^(localhost|127(\.\d+){3}|\[::1\])$/.test(url.hostname)
  if (!isLoopback && /^([\d.]+|\[.*\])$/.test(url.hostname))
    throw invalid(
      `a port's address is a name below the API's, but that has only ${url.hostname}; ` +
        'use a name there, or ports.fetch',
    )
  // Browsers keep no cookie for all of localhost, so each sandbox gets a domain for its ports.
  url.hostname = `${checkPort(port)}-${id}.${isLoopback ? `${id}.localhost` : url.hostname}`
  return url.origin
}

export class Ports {
  readonly #transport: Transport
  readonly #id: string

  constructor(transport: Transport, id: string) {
    this.#transport = transport
    this.#id = id
  }

  /** Sends a request to a server in the guest. As with fetch, no status throws. No redirect is followed. */
  async fetch(port: number, path = '/', init: RequestInit = {}): Promise<Response> {
    if (!path.startsWith('/')) throw invalid(`the path must begin with a slash, unlike "${path}"`)
    const headers = { 'X-Bulkhead-Sandbox': this.#id, 'X-Bulkhead-Port': `${checkPort(port)}` }
    return this.#transport.forward(path, init, headers)
  }

  /** A token that opens this sandbox's HTTP ports, and nothing else. */
  async token({ signal, ...body }: TokenOptions = {}): Promise<string> {
    const call = { path: { id: this.#id }, body, signal, repeatable: !body.renew }
    return (await this.#transport.json('POST /sandboxes/{id}/port-token', call)).token
  }

  /** A link with the token. The server sees `Host: localhost:PORT`, unless `host` is another, or "keep". */
  async url(port: number, options: TokenOptions = {}): Promise<string> {
    const origin = portOrigin(this.#transport.url, this.#id, port)
    const host = options.host === 'keep' ? undefined : (options.host ?? 'localhost:${PORT}')
    return `${origin}/?bulkhead_token=${encodeURIComponent(await this.token({ ...options, host }))}`
  }

  /** Node only: a TCP connection to the port. */
  async connect(port: number, { signal }: Cancellable = {}): Promise<Tunnel> {
    const path = { id: this.#id, port: checkPort(port) }
    return this.#transport.upgrade('GET /sandboxes/{id}/ports/{port}', { path, signal })
  }
}
