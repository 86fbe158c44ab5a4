/** A server on loopback that stands for the API, and gives the answers that a test has lined up. */
import { once } from 'node:events'
import { mkdtempSync, realpathSync, rmSync } from 'node:fs'
import { createServer, type IncomingHttpHeaders, type ServerResponse } from 'node:http'
import type { AddressInfo } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import type { TestContext } from 'node:test'
import { Client, type ClientOptions } from 'bulkhead-sdk'

export interface Seen {
  /** The method and the target, without /api/v1. */
  line: string
  headers: IncomingHttpHeaders
  body: Buffer
}

export type Answer = (response: ServerResponse, request: Seen) => unknown

export const CHECKOUT = process.env.BULKHEAD_CHECKOUT ?? '.'

export function json(body: unknown, status = 200, headers = {}): Answer {
  return (response) => response.writeHead(status, headers).end(JSON.stringify(body))
}

export function refuse(code: string, status: number, headers = {}): Answer {
  return json({ code, message: `it is ${code}` }, status, headers)
}

export const noContent: Answer = (response) => response.writeHead(204).end()
export const hangUp: Answer = (response) => response.destroy()
export const sandbox = json({ id: 'box', state: 'running' })

type Event = [name: string, data: unknown, id?: number | string]

export function eventText(...list: Event[]): string {
  const lines = list.map(
    ([name, data, id]) =>
      `${id === undefined ? '' : `id: ${id}\n`}event: ${name}\ndata: ${JSON.stringify(data)}\n\n`,
  )
  return `: keep-alive\n\n${lines.join('')}`
}

export function events(...list: Event[]): Answer {
  return (response) => response.end(eventText(...list))
}

/** The stream stays open. */
export function opening(...list: Event[]): Answer {
  return (response) => response.write(eventText(...list))
}

/** The connection ends in the middle of a further event. */
export function dropped(...list: Event[]): Answer {
  return (response) =>
    response.write(`${eventText(...list)}id: 999\nevent: stdout\ndata: {"te`, () =>
      response.socket?.end(),
    )
}

export async function serve(t: TestContext, answers: Answer[], options: ClientOptions = {}) {
  const seen: Seen[] = []
  const server = createServer((request, response) => {
    buffer(request).then(
      (body) => {
        const line = `${request.method ?? ''} ${request.url?.replace('/api/v1', '') ?? ''}`
        const each = { line, headers: request.headers, body }
        ;(answers[seen.push(each) - 1] ?? refuse('method_not_allowed', 405))(response, each)
      },
      () => undefined,
    )
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  t.after(() => server.close().closeAllConnections())
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`
  const client = new Client({ url, apiKey: 'the-key', ...options })
  return { url, client, seen, lines: () => seen.map((each) => each.line) }
}

/** The same with a sandbox, whose own request is not among those seen. */
export async function serveSandbox(t: TestContext, answers: Answer[], options: ClientOptions = {}) {
  const { client, seen } = await serve(t, [sandbox, ...answers], options)
  const box = await client.sandboxes.get('box')
  const lines = () => seen.slice(1).map((each) => each.line.replace('/sandboxes/box', ''))
  return { box, seen: () => seen.slice(1), lines }
}

export function scratch(t: TestContext): string {
  const path = realpathSync(mkdtempSync(join(tmpdir(), 'bulkhead-test-')))
  t.after(() => rmSync(path, { recursive: true, force: true }))
  return path
}

export async function gather<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = []
  for await (const item of items) all.push(item)
  return all
}

/** A promise, and what resolves it. */
export function latch<T = undefined>(): [Promise<T>, (value: T) => void] {
  let open: (value: T) => void = () => undefined
  return [new Promise<T>((resolve) => (open = resolve)), open]
}
