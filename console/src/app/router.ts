/** The address is the view: its path names the screen, and its query has the filters and project. */
import { Store, useStore } from '../data/store'

export const ROOT = '/console/'

const address = new Store(location.href)

export type Query = Record<string, string | undefined>

export function currentProject(): string | undefined {
  return new URLSearchParams(location.search).get('project') ?? undefined
}

/** Each segment is text, whatever it holds. */
export function href(segments: readonly string[], query: Query = {}): string {
  const pairs = Object.entries({ project: currentProject(), ...query })
  const text = new URLSearchParams(pairs.filter((pair): pair is [string, string] => !!pair[1]))
  return ROOT + segments.map(encodeURIComponent).join('/') + (text.size ? `?${text}` : '')
}

export function navigate(to: string, { replace = false } = {}): void {
  history[replace ? 'replaceState' : 'pushState'](null, '', to)
  if (!replace) scrollTo(0, 0)
  address.set(location.href)
}

function decode(segment: string): string {
  try {
    return decodeURIComponent(segment)
  } catch {
    return segment
  }
}

export function useRoute() {
  const url = new URL(useStore(address))
  const segments = url.pathname.slice(ROOT.length).split('/').filter(Boolean).map(decode)
  const query: Query = Object.fromEntries(url.searchParams)
  const setQuery = (changes: Query) => {
    const present = Object.fromEntries(new URLSearchParams(location.search))
    navigate(href(segments, { ...present, ...changes }), { replace: true })
  }
  return { segments, query, setQuery }
}

addEventListener('popstate', () => address.set(location.href))

addEventListener('click', (event) => {
  const link = event.target instanceof Element ? event.target.closest('a') : null
  const plain = !(event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)
  if (!link || !plain || link.target || !link.getAttribute('href')?.startsWith(ROOT)) return
  event.preventDefault()
  navigate(link.href)
})
