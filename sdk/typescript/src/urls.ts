/** Puts ids, names and paths into URLs and headers so that they arrive as the same text. */
import { encodeText, toBinary } from './bytes.js'
import { invalid } from './codes.js'
import { snakeName } from './names.js'

/** A value that the API has percent-encoded itself, since its bytes are not UTF-8. */
export class Encoded {
  constructor(readonly text: string) {}
}

function encode(name: string, value: unknown): string {
  if (value instanceof Encoded) return value.text.replace(/[^\w%./~-]/gu, encodeURIComponent)
  if (value instanceof Date && !Number.isNaN(value.getTime())) return value.toISOString()
  if (typeof value === 'number' || typeof value === 'boolean') return String(value)
  if (typeof value !== 'string') throw invalid(`${name} must be text, not ${String(value)}`)
  if (/\p{Surrogate}/u.test(value)) throw invalid(`${name} holds half of a surrogate pair`)
  return encodeURIComponent(value)
}

export function fillPath(template: string, values: Record<string, unknown> = {}): string {
  return template.replace(/\{(\w+)\}/g, (_, name: string) => {
    // A segment may hold these three as they are, and the API does not decode them there.
    const segment = encode(name, values[name]).replace(/%(2B|3A|40)/g, decodeURIComponent)
    // A URL cannot hold these as a segment, even encoded: it would name another route.
    if (/^\.{0,2}$/.test(segment)) throw invalid(`${name} cannot be "${segment}"`)
    return segment
  })
}

export function queryString(query: object = {}): string {
  const pairs = Object.entries(query).flatMap(([name, value]: [string, unknown]) =>
    value === undefined
      ? []
      : [value].flat().map((each) => `${snakeName(name)}=${encode(name, each)}`),
  )
  return pairs.length > 0 ? `?${pairs.join('&')}` : ''
}

/** The message leaves the value out, since it may be a key. */
export function headerValue(name: string, value: string): string {
  if (/\p{Cc}/u.test(value)) throw invalid(`${name} holds a line break or a control character`)
  return /^[ -~]*$/.test(value) ? value : toBinary(encodeText(value))
}

export function baseUrl(text: string): string {
  const url = /^https?:\/\//i.test(text) && URL.canParse(text) ? new URL(text) : undefined
  if (!url || url.username || url.password || url.search || url.hash)
    throw invalid("the API's address must look like https://HOST:PORT; see url or BULKHEAD_URL")
  return url.href.replace(/\/+$/, '')
}
