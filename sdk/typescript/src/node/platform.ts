/** The platform of Node. */
import { once } from 'node:events'
import http, { type IncomingMessage } from 'node:http'
import https from 'node:https'
import { Duplex } from 'node:stream'
import { text } from 'node:stream/consumers'
import { Agent, fetch, type RequestInit as NodeInit } from 'undici'
import type { Fetch, Platform, Tunnel } from '../platform.js'
import { onInterrupt } from './interrupts.js'
import { findSettings } from './settings.js'

/** Clients that trust the same root share their connections. */
const agents = new Map<string | undefined, Agent>()

/**
 * Node's own fetch cannot be given a root, and gives up on an answer after five minutes, which a
 * wait for a command may exceed. It is this library too, but an Agent works only with its own version.
 */
function fetcher(ca?: string): Fetch {
  const dispatcher =
    agents.get(ca) ??
    new Agent({
      connect: ca ? { ca } : {},
      headersTimeout: 0,
      bodyTimeout: 0,
      keepAliveTimeout: 20_000,
    })
  agents.set(ca, dispatcher)
  return async (url, init) =>
    (await fetch(url, { ...(init as NodeInit), dispatcher })) as unknown as Response
}

const upgrade: Platform['upgrade'] = async (url, headers, { caCert, signal }) => {
  const request = (url.startsWith('https:') ? https : http).get(url, {
    headers: { ...Object.fromEntries(headers), Connection: 'Upgrade', Upgrade: 'tcp' },
    ca: caCert || undefined,
    agent: false,
    signal,
  })
  const connected = once(request, 'upgrade').then((event) => {
    const [, socket, early] = event as [unknown, Duplex, Buffer]
    socket.allowHalfOpen = true
    socket.unshift(early)
    return Duplex.toWeb(socket) as unknown as Tunnel
  })
  const refused = once(request, 'response').then(async (event) => {
    const [response] = event as [IncomingMessage]
    return new Response(await text(response), { status: response.statusCode })
  })
  return Promise.race([connected, refused])
}

export const platform: Platform = {
  settings: findSettings,
  fetcher,
  streamBody: (body) => Promise.resolve({ body, duplex: 'half' }),
  upgrade,
  onInterrupt,
  disk: () => import('./disk.js'),
}
