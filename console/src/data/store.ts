/** A value that components follow. */
import { useLayoutEffect, useState } from 'preact/hooks'

export class Store<T> {
  readonly #listeners = new Set<(value: T) => void>()

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value
    for (const listener of [...this.#listeners]) listener(value)
  }

  /** Returns what ends the subscription. */
  subscribe(listener: (value: T) => void): () => void {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, show] = useState(store.value)
  useLayoutEffect(() => {
    show(store.value)
    return store.subscribe(show)
  }, [store])
  return store.value
}
