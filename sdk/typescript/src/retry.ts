/** Decides whether a request is sent again, and when. */
import { hasCode } from './codes.js'
import { BulkheadError, ConnectionFailed } from './errors.js'

/** The caller gets the error, with `retryAfterMs`, rather than a longer wait. */
const LONGEST_WAIT_MS = 120_000

/** Failures of the system that mean that no connection was made. */
const UNSENT = ['ECONNREFUSED', 'EAI_AGAIN', 'UND_ERR_CONNECT_TIMEOUT']

/** The error of the system or of TLS below fetch's own "fetch failed". */
export function rootCause(error: unknown): { message: string; code: string } {
  if (!(error instanceof Error)) return { message: String(error), code: '' }
  if (error.cause instanceof Error) return rootCause(error.cause)
  const code = 'code' in error && typeof error.code === 'string' ? error.code : ''
  return { message: error.message || code, code }
}

export function isUntrusted(error: unknown): boolean {
  return /CERT|UNABLE_TO_VERIFY/.test(rootCause(error).code)
}

/** Retry-After is a number of seconds or a date. */
export function parseRetryAfter(header: string | null, now = Date.now()): number | undefined {
  const wait =
    header && /^\d+$/.test(header) ? Number(header) * 1000 : Date.parse(header ?? '') - now
  return Number.isNaN(wait) ? undefined : Math.max(wait, 0)
}

/**
 * Returns the milliseconds to wait before the next try, or undefined if there must be none.
 * A request that is not `repeatable` goes again only if it cannot have been carried out.
 */
export function retryDelay(error: unknown, tries: number, repeatable: boolean): number | undefined {
  if (!(error instanceof BulkheadError) || isUntrusted(error)) return undefined
  const untouched =
    hasCode(error, 'host_busy', 'too_many_requests') ||
    (error instanceof ConnectionFailed && UNSENT.includes(rootCause(error).code))
  const asked = error.retryAfterMs ?? 0
  if (asked > LONGEST_WAIT_MS || !(untouched || (repeatable && error.code === 'unavailable')))
    return undefined
  // The random part keeps many callers from coming back together.
  return asked + Math.min(100 * 2 ** tries, 4000) * (0.5 + Math.random() / 2)
}

/** Settles as the promise does, unless the signal is aborted first. */
export async function unlessAborted<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return promise
  let stop = () => {}
  const aborted = new Promise<never>((_, reject) => {
    stop = () => reject(signal.reason as Error)
  })
  if (signal.aborted) stop()
  signal.addEventListener('abort', stop)
  try {
    return await Promise.race([promise, aborted])
  } finally {
    signal.removeEventListener('abort', stop)
  }
}

/**
 * A controller that the signal aborts too. Abort it when the work is done. AbortSignal.any would let
 * Node 20 collect a signal from AbortSignal.timeout, which then never fires.
 */
export function linkedController(signal?: AbortSignal): AbortController {
  const controller = new AbortController()
  const abort = () => controller.abort(signal?.reason)
  signal?.addEventListener('abort', abort)
  controller.signal.addEventListener('abort', () => signal?.removeEventListener('abort', abort))
  if (signal?.aborted) abort()
  return controller
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined
  try {
    await unlessAborted(new Promise((resolve) => (timer = setTimeout(resolve, ms))), signal)
  } finally {
    clearTimeout(timer)
  }
}
