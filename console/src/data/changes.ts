/** Tells the screens that something in the project has changed. */
import type { Client } from 'bulkhead-sdk'
import { Store } from './store'
import { keepFollowing } from './streams'

export const changes = new Store(0)

export function changed(): void {
  changes.set(changes.value + 1)
}

/** Anything may have changed while there was no connection. */
export function followChanges(client: Client): () => void {
  return keepFollowing(client, {
    onOpen: changed,
    read: async (direct, signal) => {
      const events = direct.records.lifecycle({ signal })
      while (!(await events.next()).done) changed()
    },
  })
}
