/** A live list that fetches its pages as the person scrolls. */
import type { List } from 'bulkhead-sdk'
import { useEffect, useMemo } from 'preact/hooks'
import { changes } from './changes'
import { asError, type Loaded, paced } from './load'
import { Store, useStore } from './store'

export interface Paged<T> extends Loaded<T[]> {
  /** Absent once all pages are there. */
  more?: () => void
}

export function usePaged<T>(
  open: (signal: AbortSignal) => List<T>,
  inputs: readonly unknown[],
): Paged<T> {
  const store = useMemo(() => new Store<Paged<T>>({}), inputs)
  useEffect(() => {
    const stop = new AbortController()
    const list = open(stop.signal)
    let items: T[] = []
    let next: string | undefined
    let [wanted, stale] = [1, true]

    const fetchPages = async () => {
      if (stale) [items, next, stale] = [[], undefined, false]
      else if (!next) return
      do {
        const page = await list.page(next)
        ;[items, next] = [items.concat(page.items), page.next]
      } while (next && items.length < wanted)
      wanted = Math.max(items.length, 1)
    }
    const update = paced(async () => {
      try {
        await fetchPages()
        store.set({ data: items, more: next ? more : undefined })
      } catch (error) {
        stale = true
        store.set({ data: store.value.data, error: asError(error) })
      }
    })
    const more = () => {
      wanted = (store.value.data?.length ?? 0) + 1
      update()
    }
    const unsubscribe = changes.subscribe(() => {
      stale = true
      update()
    })

    update()
    return () => {
      unsubscribe()
      stop.abort()
    }
  }, [store])
  return useStore(store)
}
