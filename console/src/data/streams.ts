/** Keeps a stream open for as long as its screen is shown. */
import { BulkheadError, type Client } from 'bulkhead-sdk'
import { sessionEnded, sessionFetch } from '../app/session'
import { Store } from './store'

const RETRY_MS_MAX = 5000

/** How many streams are trying to get their connection back. */
export const interrupted = new Store(0)

export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms))
}

interface Follower {
  /** It is called for each connection, and must go on from where the last one ended. */
  read: (client: Client, signal: AbortSignal) => Promise<void>
  onOpen?: () => void
  /** For a refusal, which ends the stream. */
  onRefusal?: (error: Error) => void
}

export function isRefusal(error: unknown): error is BulkheadError {
  return error instanceof BulkheadError && [400, 403, 404].includes(error.status ?? 0)
}

async function stayConnected(client: Client, follower: Follower, signal: AbortSignal) {
  let failures = 0
  const count = (next: number) => {
    interrupted.set(interrupted.value + Math.sign(next) - Math.sign(failures))
    failures = next
  }
  const direct = client.withOptions({
    retries: 0,
    reconnectMs: 0,
    fetch: async (url, init) => {
      const response = await sessionFetch(url, init)
      if (response.ok) count(0)
      if (response.ok) follower.onOpen?.()
      return response
    },
  })
  const isWanted = () => !signal.aborted

  signal.addEventListener('abort', () => count(0))
  while (isWanted()) {
    try {
      await follower.read(direct, signal)
      break
    } catch (error) {
      if (isRefusal(error)) follower.onRefusal?.(error)
      if (isRefusal(error) || !isWanted()) break
      count(failures + 1)
      await pause(Math.min(250 * 2 ** failures, RETRY_MS_MAX))
    }
  }
  count(0)
}

/**
 * Returns what ends it. A browser has six connections to a host for all its tabs, so a tab that is
 * hidden gives its streams up.
 */
export function keepFollowing(client: Client, follower: Follower): () => void {
  let present: AbortController | undefined
  const adjust = () => {
    present?.abort()
    present = document.hidden || sessionEnded.value ? undefined : new AbortController()
    if (present) void stayConnected(client, follower, present.signal)
  }
  const unsubscribe = sessionEnded.subscribe(adjust)

  adjust()
  document.addEventListener('visibilitychange', adjust)
  return () => {
    document.removeEventListener('visibilitychange', adjust)
    unsubscribe()
    present?.abort()
  }
}
