/** Records, newest first: older ones come as the person scrolls, and new ones as they happen. */
import type { Client, FoundRecord, SearchFilter } from 'bulkhead-sdk'
import { useEffect, useMemo } from 'preact/hooks'
import { sessionEnded } from '../app/session'
import { isDenial } from '../text/records'
import { asError } from './load'
import type { Paged } from './paged'
import { Store, useStore } from './store'
import { isRefusal, keepFollowing, pause } from './streams'

/** With more new ones than this, it reads the newest page again in place of keeping them all. */
const FRESH_MAX = 2000
const BATCH_MS = 150
const RETRY_MS = 2000
/** Further down, new rows would push away the one that is being read. */
const TOP_PIXELS = 200

export type Row = FoundRecord & { key: number }

export interface Feed extends Paged<Row> {
  /** In a cluster, the hosts that did not answer. */
  missing?: string[]
  /** There are new records, which come when the person is back at the top. */
  holdsNew?: boolean
}

class Reader extends Store<Feed> {
  #stop = new AbortController()
  #fresh: Row[] = []
  #added = 0
  #keys = 0
  readonly #seen = new Set<string>()
  #isDue = false

  constructor(
    readonly client: Client,
    readonly filter: SearchFilter,
    readonly live: boolean,
  ) {
    super({})
  }

  #row = (found: FoundRecord): Row => ({ ...found, key: this.#keys++ })

  /** A host that was silent at first sends its records both as new and as old ones. */
  #isNew = ({ record }: FoundRecord): boolean => {
    if (!('node' in record)) return true
    const { size } = this.#seen
    return this.#seen.add(`${record.node ?? ''} ${record.number}`).size > size
  }

  stop(): void {
    this.#stop.abort()
  }

  start(): void {
    this.stop()
    this.#stop = new AbortController()
    this.#fresh = []
    this.#added = 0
    this.#seen.clear()
    void this.#read(undefined, this.#stop.signal)
  }

  async #read(cursor: string | undefined, signal: AbortSignal): Promise<void> {
    try {
      const page = await this.client.records.search({ ...this.filter, signal }).page(cursor)
      if (signal.aborted) return
      const data = (cursor ? (this.value.data ?? []) : []).concat(
        page.items.filter(this.#isNew).map(this.#row),
      )
      let asked = false
      const more = () => {
        if (!asked) void this.#read(page.next, signal)
        asked = true
      }
      const missing = [...new Set([...((cursor && this.value.missing) || []), ...page.missing])]
      this.set({ data, missing, more: page.next ? more : undefined, holdsNew: !!this.#fresh[0] })
      if (this.live && page.followCursor) this.#follow(page.followCursor, signal)
    } catch (error) {
      if (signal.aborted) return
      this.set({ ...this.value, more: undefined, error: asError(error) })
      if (isRefusal(error)) return
      do await pause(RETRY_MS)
      while (sessionEnded.value)
      await this.#read(cursor, signal)
    }
  }

  #follow(start: string, until: AbortSignal): void {
    const { kinds, sandbox, denied } = this.filter
    const onMissing = (node: string) =>
      this.set({ ...this.value, missing: [...new Set([...(this.value.missing ?? []), node])] })
    let cursor = start
    const end = keepFollowing(this.client, {
      read: async (client, signal) => {
        for await (const event of client.records.follow({
          kinds,
          sandbox,
          cursor,
          onMissing,
          signal,
        })) {
          cursor = event.cursor
          if ((denied && !isDenial(event)) || !this.#isNew(event)) continue
          if (++this.#added <= FRESH_MAX) this.#fresh.push(this.#row(event))
          if (!this.#isDue) setTimeout(this.show, BATCH_MS)
          this.#isDue = true
        }
      },
      onRefusal: (error) => this.set({ ...this.value, error }),
    })
    until.addEventListener('abort', end)
  }

  show = (): void => {
    this.#isDue = false
    if (this.#stop.signal.aborted || (!this.#fresh.length && this.#added <= FRESH_MAX)) return
    if (scrollY > TOP_PIXELS) {
      if (!this.value.holdsNew) this.set({ ...this.value, holdsNew: true })
    } else if (this.#added > FRESH_MAX) {
      this.start()
    } else {
      // Each kind is stored at its own pace, so a new record may be older than one that is shown.
      const data = this.#fresh
        .splice(0)
        .reverse()
        .concat(this.value.data ?? [])
      data.sort((a, b) => Date.parse(b.record.time) - Date.parse(a.record.time))
      this.set({ ...this.value, data, holdsNew: false })
    }
  }
}

/** A live one cannot filter by text or by an end. */
export function useFeed(client: Client, filter: SearchFilter, live: boolean): Feed {
  const reader = useMemo(() => new Reader(client, filter, live), [client, JSON.stringify(filter)])
  useEffect(() => {
    reader.start()
    addEventListener('scroll', reader.show, { passive: true })
    return () => {
      removeEventListener('scroll', reader.show)
      reader.stop()
    }
  }, [reader])
  return useStore(reader)
}
