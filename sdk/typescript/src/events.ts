/** Reads server-sent events, and gets a dropped connection back. */
import { createParser, type EventSourceMessage } from 'eventsource-parser'
import { errorFor, hasCode } from './codes.js'
import { ConnectionFailed } from './errors.js'
import { fromWire } from './names.js'
import { retryDelay, sleep } from './retry.js'
import type { Schemas } from './routes.js'
import { readerOf, type Transport } from './transport.js'

/** The API sends a comment after each 15 s of silence, so a connection this quiet is dead. */
const SILENCE_MS = 60_000
/** A connection that lasts this long was a success, even if it brought nothing new. */
const STEADY_MS = 5000

/** `Events` gives the data of each event that a route sends. */
export type ServerEvent<Events> = {
  [Name in keyof Events]: { name: Name; data: Events[Name]; id?: string }
}[keyof Events]

export interface Source<Events> {
  /** Connects, or connects again after the event with that id. */
  open(lastId: string | undefined): Promise<Response>
  /** The event after which nothing follows. */
  last?: keyof Events
  /** The server ends the stream when it has sent all. Otherwise an end is a dropped connection. */
  finite?: boolean
  signal?: AbortSignal
}

async function* readEvents(transport: Transport, response: Response, signal?: AbortSignal) {
  const reader = readerOf(response)
  const decoder = new TextDecoder()
  const arrived: EventSourceMessage[] = []
  const parser = createParser({ onEvent: (event) => arrived.push(event) })
  const close = () => void reader.cancel().catch(() => undefined)
  const watchdog = { fired: false }
  try {
    for (;;) {
      const timer = setTimeout(() => {
        watchdog.fired = true
        close()
      }, SILENCE_MS)
      const next = await reader
        .read()
        .catch((error: unknown) => transport.fail(error, signal))
        .finally(() => clearTimeout(timer))
      if (watchdog.fired) transport.fail(new Error('the stream fell silent'), signal)
      if (next.done) return
      parser.feed(decoder.decode(next.value, { stream: true }))
      for (const event of arrived.splice(0)) {
        signal?.throwIfAborted()
        yield event
      }
    }
  } finally {
    close()
  }
}

/** An `error` event is thrown. Only the first connection's failure is not tried again here. */
export async function* follow<Events>(
  transport: Transport,
  source: Source<Events>,
): AsyncGenerator<ServerEvent<Events>, void> {
  let response: Response | undefined = await source.open(undefined)
  let lastId: string | undefined
  let deadline: number | undefined

  for (let tries = 0; ; tries++) {
    const before = lastId
    let connectedAt = Infinity
    let complete = false
    try {
      response ??= await source.open(lastId)
      connectedAt = Date.now()
      // This reads on after the last event, so that the connection can be used again.
      for await (const { event, data, id } of readEvents(transport, response, source.signal)) {
        const value = data ? fromWire(data) : undefined
        if (event === 'error') {
          const { code, message } = value as Schemas['Error']
          throw errorFor(code, message)
        }
        lastId = id ?? lastId
        complete ||= event === source.last
        yield { name: event, data: value, id } as ServerEvent<Events>
      }
      if (complete || source.finite) return
      throw new ConnectionFailed('unavailable', `${transport.url} ended a stream too early`)
    } catch (error) {
      if (complete) return
      if (!hasCode(error, 'unavailable', 'host_busy', 'too_many_requests')) throw error
      if (!deadline || lastId !== before || Date.now() - connectedAt > STEADY_MS) {
        deadline = Date.now() + transport.reconnectMs
        tries = 0
      }
      const delay = retryDelay(error, tries, true)
      if (delay === undefined || Date.now() >= deadline) throw error
      response = undefined
      await sleep(delay, source.signal)
    }
  }
}
