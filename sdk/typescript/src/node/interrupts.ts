/**
 * Cleans up before an interrupt ends the process. Node's default ends it at once, and runs no
 * `finally`. A program that listens for the signal itself decides what it means, and is left alone.
 */

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const
const PATIENCE_MS = 10_000

const pending = new Set<() => Promise<unknown>>()
let ending: Promise<void> | undefined

function listen(wanted: boolean): void {
  for (const signal of SIGNALS) {
    const listening = process.listeners(signal).includes(onSignal)
    if (wanted && !listening) process.prependListener(signal, onSignal)
    if (!wanted) process.off(signal, onSignal)
  }
}

async function drain(): Promise<void> {
  // The program runs on meanwhile, and may add more.
  while (pending.size > 0) {
    const batch = [...pending]
    pending.clear()
    await Promise.allSettled(batch.map((cleanUp) => cleanUp()))
  }
}

function onSignal(signal: NodeJS.Signals): void {
  // Without this listener, a second interrupt ends the process at once.
  if (process.listenerCount(signal) === 1) {
    listen(false)
    ending = new Promise(() => {
      const end = () => process.kill(process.pid, signal)
      setTimeout(end, PATIENCE_MS)
      void drain().then(end)
    })
    return
  }
  // Some libraries act on a signal only if theirs is the only listener.
  process.off(signal, onSignal)
  setImmediate(() => listen(pending.size > 0 && !ending))
}

/** After an interrupt the result never resolves, so that the program does not go on, or exit early. */
export function onInterrupt(cleanUp: () => Promise<unknown>): () => Promise<void> {
  pending.add(cleanUp)
  listen(!ending)
  return async () => {
    await ending
    pending.delete(cleanUp)
    listen(pending.size > 0)
  }
}
