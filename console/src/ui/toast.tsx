/** Short notices. One of a failure stays until it is closed. */
import { Store, useStore } from '../data/store'
import { capitalised, visible } from '../text/format'
import { Icon } from './icons'

const SHOWN_MS = 4000
const TOASTS_MAX = 4

interface Toast {
  id: number
  text: string
  isProblem: boolean
}

const toasts = new Store<Toast[]>([])
let ids = 0

function remove(id: number): void {
  toasts.set(toasts.value.filter((each) => each.id !== id))
}

function add(text: string, isProblem: boolean): number {
  toasts.set([...toasts.value, { id: ++ids, text: visible(text), isProblem }].slice(-TOASTS_MAX))
  return ids
}

export function toast(text: string): void {
  const id = add(text, false)
  setTimeout(() => remove(id), SHOWN_MS)
}

export function toastProblem(error: Error): void {
  add(capitalised(error.message), true)
}

export function Toasts() {
  return (
    <section class="toasts" aria-label="Notices" aria-live="polite">
      {useStore(toasts).map(({ id, text, isProblem }) => (
        <div key={id} class={isProblem ? 'toast bad' : 'toast'}>
          <p>{text}</p>
          <button class="button bare" aria-label="Dismiss" onClick={() => remove(id)}>
            <Icon name="close" />
          </button>
        </div>
      ))}
    </section>
  )
}
