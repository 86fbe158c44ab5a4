/** Sends requests: the key, the retries, and the errors that answers turn into. */
import { platform } from '#platform'
import { randomHex, toStream } from './bytes.js'
import { errorFor, invalid } from './codes.js'
import { BulkheadError, ConnectionFailed } from './errors.js'
import { fromWire, toWire } from './names.js'
import type { Fetch, Settings, Tunnel } from './platform.js'
import { isUntrusted, parseRetryAfter, retryDelay, rootCause, sleep } from './retry.js'
import type { AnswerOf, BodyOf, PathOf, QueryOf, Route, Schemas } from './routes.js'
import type { Cancellable, Data } from './types.js'
import { baseUrl, type Encoded, fillPath, headerValue, queryString } from './urls.js'

export interface ClientOptions extends Settings {
  /** An admin's reason for entering what is private to a user. It is recorded. */
  reason?: string
  /** Headers for each request to the API. */
  headers?: HeadersInit
  /** In place of the platform's own. It then decides about certificates and time limits. */
  fetch?: Fetch
  /** How often a request is tried again, where that is safe. The default is 5. */
  retries?: number
  /** How long a stream tries to get its connection back. The default is 30 s. */
  reconnectMs?: number
}

export interface Idempotent {
  /** Makes a repeat safe across runs of your program too. By default each call gets a random one. */
  idempotencyKey?: string
}

interface Common extends Cancellable {
  data?: Data
  headers?: Record<string, string | undefined>
  /** Doing it twice does no harm. That goes without saying for GET, and with an Idempotency-Key. */
  repeatable?: boolean
  /** Aborting it lets the present try finish, and prevents the next. */
  retrying?: AbortSignal
}

type Query<R extends Route> = {
  [Name in keyof QueryOf<R>]: QueryOf<R>[Name] | (Name extends 'path' | 'to' ? Encoded : never)
}

export type Call<R extends Route> = Common & PathOf<R> & { query?: Query<R>; body?: BodyOf<R> }

type AnyCall = Common & { path?: Record<string, unknown>; query?: object; body?: unknown }

export function idempotent(key: string = randomHex()): Record<string, string> {
  return { 'Idempotency-Key': key }
}

function isStream(data: unknown): data is ReadableStream<Uint8Array> | AsyncIterable<Uint8Array> {
  return (
    data instanceof ReadableStream ||
    (typeof data === 'object' && data !== null && Symbol.asyncIterator in data)
  )
}

/** The reader's bytes as a stream, whose failure is what `fail` throws. */
function relay(
  reader: ReadableStreamDefaultReader<Uint8Array>,
  fail: (error: unknown) => never,
): ReadableStream<Uint8Array> {
  return new ReadableStream({
    async pull(controller) {
      const next = await reader.read().catch(fail)
      if (next.done) controller.close()
      else controller.enqueue(next.value)
    },
    cancel: (reason) => reader.cancel(reason),
  })
}

function unreadable(cause: unknown): never {
  if (cause instanceof BulkheadError) throw cause
  const message = `cannot read the data to send: ${rootCause(cause).message}`
  throw errorFor('invalid_argument', message, { cause })
}

async function bodyOf({ body, data }: AnyCall): Promise<RequestInit> {
  if (body !== undefined) return { body: toWire(body) }
  if (isStream(data)) {
    const reader = (data instanceof ReadableStream ? data : toStream(data)).getReader()
    return platform.streamBody(relay(reader, unreadable))
  }
  return { body: data as BodyInit | undefined }
}

/** fetch would send anything else as its text, such as "[object Object]". */
export function checkData(data: unknown): void {
  const isBytes = ArrayBuffer.isView(data) || data instanceof ArrayBuffer || data instanceof Blob
  if (typeof data !== 'string' && !isBytes && !isStream(data))
    throw invalid('the data must be text, bytes, a Blob or a stream')
}

/** A proxy on the way may answer in its own words. */
async function refusal(response: Response): Promise<BulkheadError> {
  const { status } = response
  const details = { status, retryAfterMs: parseRetryAfter(response.headers.get('Retry-After')) }
  const body = (await response.json().catch(() => null)) as Partial<Schemas['Error']> | null
  if (typeof body?.code === 'string' && typeof body.message === 'string')
    return errorFor(body.code, body.message, details)
  const code =
    status === 429
      ? 'too_many_requests'
      : [502, 503, 504].includes(status)
        ? 'unavailable'
        : 'internal'
  return errorFor(
    code,
    `something other than Bulkhead's API answered with status ${status}`,
    details,
  )
}

export class Transport {
  readonly url: string
  readonly reconnectMs: number
  readonly #settings: Settings
  readonly #options: ClientOptions
  readonly #headers: Headers
  readonly #fetch: Fetch

  constructor(options: ClientOptions) {
    const { url, apiKey, project, sealKey, caCert } = (this.#settings = platform.settings(options))
    if (apiKey && !/^[!-~]+$/.test(apiKey))
      throw invalid('the API key holds a space or a character that no key has')
    for (const name of ['retries', 'reconnectMs'] as const)
      if (!((options[name] ?? 0) >= 0)) throw invalid(`${name} must be a number, 0 or more`)
    this.url = baseUrl(url)
    this.reconnectMs = options.reconnectMs ?? 30_000
    this.#options = { ...options, url, apiKey, project, sealKey, caCert, context: undefined }
    this.#fetch = options.fetch ?? platform.fetcher(caCert)
    this.#headers = withHeaders(options.headers, {
      Authorization: apiKey ? `Bearer ${apiKey}` : undefined,
      'X-Bulkhead-In-Project': project,
      'X-Bulkhead-Reason': options.reason,
    })
  }

  /** The options that make the same client again, whatever the environment is by then. */
  get options(): ClientOptions {
    return { ...this.#options }
  }

  async json<R extends Route>(route: R, call: Call<R>): Promise<AnswerOf<R>> {
    const text = await this.#exchange(route, call as AnyCall, (response) => response.text())
    try {
      return fromWire(text) as AnswerOf<R>
    } catch (cause) {
      throw errorFor('internal', `${this.url} does not answer as Bulkhead's API does`, { cause })
    }
  }

  async text<R extends Route>(route: R, call: Call<R>): Promise<string> {
    return this.#exchange(route, call as AnyCall, (response) => response.text())
  }

  async bytes<R extends Route>(route: R, call: Call<R>): Promise<Uint8Array<ArrayBuffer>> {
    return new Uint8Array(
      await this.#exchange(route, call as AnyCall, (each) => each.arrayBuffer()),
    )
  }

  async send<R extends Route>(route: R, call: Call<R>): Promise<void> {
    await this.text(route, call)
  }

  /** The caller must read the response's body to its end, or cancel it. */
  async open<R extends Route>(route: R, call: Call<R>): Promise<Response> {
    return this.#exchange(route, call as AnyCall, (response) => Promise.resolve(response))
  }

  /** A body that is broken off fails with a ConnectionFailed. */
  async stream<R extends Route>(route: R, call: Call<R>): Promise<ReadableStream<Uint8Array>> {
    return relay(readerOf(await this.open(route, call)), (error) => this.fail(error, call.signal))
  }

  async upgrade<R extends Route>(route: R, call: Call<R>): Promise<Tunnel> {
    const { signal } = call
    const result = await platform
      .upgrade(this.#locate(route, call).url, this.#headers, {
        ...this.#settings,
        signal,
      })
      .catch((error: unknown) => this.fail(error, signal))
    if (result instanceof Response) throw await refusal(result)
    return result
  }

  /** One request that the API passes on to a guest, whose answer is returned whatever it is. */
  async forward(target: string, init: RequestInit, own: Record<string, string>): Promise<Response> {
    const headers = withHeaders(init.headers, {
      ...own,
      'X-API-Key': this.#settings.apiKey,
      'X-Bulkhead-In-Project': this.#settings.project,
      'X-Bulkhead-Reason': this.#options.reason,
    })
    const body = isStream(init.body) ? await bodyOf({ data: init.body }) : {}
    // A guest's redirect must not take the key elsewhere.
    return this.#fetch(this.url + target, { ...init, ...body, headers, redirect: 'manual' }).catch(
      (error: unknown) => this.fail(error, init.signal ?? undefined),
    )
  }

  /** Throws what a failure of fetch, or of reading a body, stands for. */
  fail(cause: unknown, signal?: AbortSignal): never {
    signal?.throwIfAborted()
    if (cause instanceof BulkheadError) throw cause
    // fetch wraps the failure of a stream that it was sending.
    if (cause instanceof Error && cause.cause instanceof BulkheadError) throw cause.cause
    const remedy = isUntrusted(cause) ? '; set BULKHEAD_CA_CERT to the root of its certificate' : ''
    const message = `the connection to ${this.url} failed: ${rootCause(cause).message}${remedy}`
    throw new ConnectionFailed('unavailable', message, { cause })
  }

  #locate(route: string, call: AnyCall): { method: string; url: string } {
    const [method = '', template = ''] = route.split(' ')
    const prefix = template.startsWith('/.well-known/') ? '' : '/api/v1'
    const url = `${this.url}${prefix}${fillPath(template, call.path)}${queryString(call.query)}`
    return { method, url }
  }

  async #exchange<T>(route: string, call: AnyCall, read: (response: Response) => Promise<T>) {
    const { signal } = call
    if ('data' in call) checkData(call.data)
    const { method, url } = this.#locate(route, call)
    const headers = withHeaders(this.#headers, call.headers)
    if (call.body !== undefined) headers.set('Content-Type', 'application/json')
    else if ('data' in call) headers.set('Content-Type', 'application/octet-stream')
    const repeatable = call.repeatable ?? (method === 'GET' || !!call.headers?.['Idempotency-Key'])
    const retries = isStream(call.data) ? 0 : (this.#options.retries ?? 5)
    // With any other redirect or window, fetch keeps a copy of the whole body in memory.
    const init: RequestInit = { method, headers, signal, redirect: 'error', window: null }
    Object.assign(init, await bodyOf(call))

    for (let tries = 0; ; tries++) {
      try {
        const response = await this.#fetch(url, init).catch((e: unknown) => this.fail(e, signal))
        if (!response.ok) throw await refusal(response)
        return await read(abortable(response, signal)).catch((error: unknown) =>
          this.fail(error, signal),
        )
      } catch (error) {
        const delay = tries < retries ? retryDelay(error, tries, repeatable) : undefined
        if (delay === undefined) throw error
        await sleep(delay, call.retrying ?? signal)
      }
    }
  }
}

/** With `redirect: 'error'`, Node's fetch forgets the signal at a garbage collection after the headers. */
function abortable(response: Response, signal?: AbortSignal): Response {
  if (!signal || !response.body || response.status === 204) return response
  return new Response(response.body.pipeThrough(new TransformStream(), { signal }), response)
}

function withHeaders(base: HeadersInit | undefined, more: Common['headers'] = {}): Headers {
  const headers = new Headers(base)
  for (const [name, value] of Object.entries(more))
    if (value !== undefined) headers.set(name, headerValue(name, value))
  return headers
}

export function readerOf(response: Response): ReadableStreamDefaultReader<Uint8Array> {
  return (response.body ?? new Blob().stream()).getReader()
}
