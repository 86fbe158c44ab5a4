/** The session. Its cookie is out of a script's reach, and opens nothing without the proof. */
import { Client } from 'bulkhead-sdk'
import { Store } from '../data/store'
import { ROOT } from './router'

const PROOF = 'bulkhead.proof'
const PENDING = 'bulkhead.login'

export const sessionEnded = new Store(false)

export function hasSession(): boolean {
  return localStorage.getItem(PROOF) !== null
}

export async function sessionFetch(url: string, init: RequestInit): Promise<Response> {
  const headers = new Headers(init.headers)
  const proof = localStorage.getItem(PROOF)
  headers.set('X-Bulkhead-Session', proof ?? '')
  const response = await fetch(url, { ...init, headers })
  if (response.status === 401 && proof === localStorage.getItem(PROOF)) sessionEnded.set(true)
  return response
}

export const sessionClient = new Client({ fetch: sessionFetch, retries: 2 })
export const anonymousClient = new Client({ retries: 0 })

async function open(given: Parameters<Client['login']['openSession']>[0]): Promise<void> {
  localStorage.setItem(PROOF, (await anonymousClient.login.openSession(given)).proof)
}

export function openWithTicket(ticket: string): Promise<void> {
  return open({ ticket })
}

/** The key is used for one request, and is not kept. */
export async function openWithKey(apiKey: string): Promise<void> {
  await openWithTicket((await anonymousClient.withOptions({ apiKey }).login.link()).ticket)
}

export async function logOut(): Promise<void> {
  await sessionClient.login.logout()
  localStorage.removeItem(PROOF)
  location.assign(ROOT)
}

/** Takes a link's ticket out of the address, and so out of the browser's history. */
export function takeTicket(): string | undefined {
  const ticket = new URLSearchParams(location.hash.slice(1)).get('link') ?? undefined
  if (ticket) history.replaceState(null, '', location.pathname + location.search)
  return ticket
}

/* Single sign-on, in the code flow with PKCE */

interface PendingLogin {
  handle: string
  state: string
  codeVerifier: string
  /** The view to come back to. */
  view: string
}

function base64url(bytes: Uint8Array): string {
  const text = btoa(String.fromCharCode(...bytes))
  return text.replaceAll('+', '-').replaceAll('/', '_').replaceAll('=', '')
}

const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)))

export async function beginSignOn(): Promise<void> {
  const [state, codeVerifier] = [randomText(), randomText()]
  const digest = await crypto.subtle.digest('SHA-256', new TextEncoder().encode(codeVerifier))
  const { handle, url } = await anonymousClient.login.begin({
    redirectUri: `${location.origin}${ROOT}callback`,
    codeChallenge: base64url(new Uint8Array(digest)),
    state,
  })
  const view = location.pathname + location.search
  const pending: PendingLogin = { handle, state, codeVerifier, view }
  sessionStorage.setItem(PENDING, JSON.stringify(pending))
  location.assign(url)
}

export function isSignOnAnswer(): boolean {
  return location.pathname === `${ROOT}callback`
}

/** Returns the view at which the person has begun. */
export async function finishSignOn(query: URLSearchParams): Promise<string> {
  const pending = JSON.parse(sessionStorage.getItem(PENDING) ?? 'null') as PendingLogin | null
  sessionStorage.removeItem(PENDING)
  if (pending?.state !== query.get('state'))
    throw new Error('this login was not begun in this tab; try again')
  const code = query.get('code')
  if (!code) {
    const cause = query.get('error_description') ?? query.get('error') ?? 'it gave no code'
    throw new Error(`the provider has refused the login: ${cause}`)
  }
  await open({ handle: pending.handle, code, codeVerifier: pending.codeVerifier })
  return pending.view
}

/** Another tab has logged in or out. Returns what ends the subscription. */
export function onSessionChange(listener: () => void): () => void {
  const hear = (event: StorageEvent) => event.key === PROOF && listener()
  addEventListener('storage', hear)
  return () => removeEventListener('storage', hear)
}
