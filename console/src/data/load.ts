/** Loads what a screen shows. */
import { useEffect, useMemo, useState } from 'preact/hooks'
import { sessionEnded } from '../app/session'
import { changes } from './changes'
import { Store, useStore } from './store'
import { pause } from './streams'

/** Between two loads of the same thing, however fast it changes. */
const PACE_MS = 400

export interface Loaded<T> {
  data?: T
  error?: Error
}

type Load<T> = (signal: AbortSignal) => Promise<T>

export function asError(thrown: unknown): Error {
  return thrown instanceof Error ? thrown : new Error(String(thrown))
}

/** Runs the work once at a time. All that ask meanwhile get one more run. */
export function paced(work: () => unknown): () => void {
  let [asked, done] = [0, 0]
  const run = async () => {
    while (done < asked) {
      const covered = asked
      await work()
      await pause(PACE_MS)
      done = covered
    }
  }
  return () => {
    if (asked++ === done) void run()
  }
}

/** After a failure it keeps the last data. */
function attempt<T>(load: Load<T>, signal: AbortSignal, last: Loaded<T>): Promise<Loaded<T>> {
  return load(signal).then(
    (data) => ({ data }),
    (error: unknown) => ({ data: last.data, error: asError(error) }),
  )
}

function useLoader<T>(load: Load<T>, inputs: readonly unknown[], live: boolean): Loaded<T> {
  const store = useMemo(() => new Store<Loaded<T>>({}), inputs)
  useEffect(() => {
    const stop = new AbortController()
    const reload = paced(async () => {
      if (!stop.signal.aborted) store.set(await attempt(load, stop.signal, store.value))
    })
    reload()
    if (live) stop.signal.addEventListener('abort', changes.subscribe(reload))
    return () => stop.abort()
  }, [store])
  return useStore(store)
}

/** Once for each value of the inputs. */
export function useLoad<T>(load: Load<T>, inputs: readonly unknown[]): Loaded<T> {
  return useLoader(load, inputs, false)
}

/** Again after each change in the project. */
export function useLive<T>(load: Load<T>, inputs: readonly unknown[]): Loaded<T> {
  return useLoader(load, inputs, true)
}

/** For what no event announces. */
export function usePolled<T>(load: Load<T>, inputs: readonly unknown[], ms: number): Loaded<T> {
  const [result, setResult] = useState<Loaded<T>>({})
  useEffect(() => {
    const stop = new AbortController()
    const isWanted = () => !stop.signal.aborted
    const poll = async () => {
      for (let last: Loaded<T> = {}; isWanted();) {
        if (!document.hidden && !sessionEnded.value) last = await attempt(load, stop.signal, last)
        if (isWanted()) setResult(last)
        await pause(ms)
      }
    }
    void poll()
    return () => stop.abort()
  }, inputs)
  return result
}
