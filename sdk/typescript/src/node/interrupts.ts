/**
 * Cleans up before an interrupt ends the process. Node's default ends it at once, and runs no
 * `finally`. A program that listens for the signal itself decides what it means, and is left alone.
 */

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const
const PATIENCE_MS = 10_000
/** npm passes on a Ctrl-C that the terminal has sent too. Only a later signal cuts the cleanup short. */
const ECHO_MS = 1000

const pending = new Set<() => Promise<unknown>>()
let ending: Promise<void> | undefined
let interruptedAt = 0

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

function end(signal: NodeJS.Signals): void {
  listen(false)
  process.kill(process.pid, signal)
}

/**
 * Libraries such as signal-exit act only if theirs is the only listener. They then remove it and
 * raise the signal again, and this listener must be back by then.
 */
function stepAside(signal: NodeJS.Signals): void {
  const onRemoval = (name: string | symbol) => {
    if (name === signal && process.listenerCount(signal) === 0) listen(pending.size > 0)
  }
  process.off(signal, onSignal)
  process.on('removeListener', onRemoval)
  setImmediate(() => {
    process.off('removeListener', onRemoval)
    if (!ending) listen(pending.size > 0)
  })
}

/** It stays a listener while it cleans up, since tsx ends a program that has none. */
function onSignal(signal: NodeJS.Signals): void {
  if (ending) {
    if (performance.now() - interruptedAt > ECHO_MS) end(signal)
  } else if (process.listenerCount(signal) > 1) stepAside(signal)
  else {
    interruptedAt = performance.now()
    ending = new Promise(() => {
      setTimeout(end, PATIENCE_MS, signal)
      void drain().then(() => end(signal))
    })
  }
}

/** After an interrupt the result never resolves, so that the program does not go on, or exit early. */
export function onInterrupt(cleanUp: () => Promise<unknown>): () => Promise<void> {
  pending.add(cleanUp)
  if (!ending) listen(true)
  return async () => {
    await ending
    pending.delete(cleanUp)
    listen(pending.size > 0)
  }
}
