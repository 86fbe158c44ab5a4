/** Numbers, sizes and durations as the CLI reads them. */
import { invalid } from '../codes.js'

const SECONDS: Partial<Record<string, number>> = {
  '': 1,
  ms: 0.001,
  s: 1,
  m: 60,
  min: 60,
  h: 3600,
  d: 86400,
}

export function parseCount(text: string): number {
  if (/^\d{1,15} *$/.test(text)) return Number(text)
  throw invalid(`"${text}" is not a whole number`)
}

export function parseBytes(text: string): number {
  if (text === '0') return 0
  const [, number, prefix] = /^(\d+(?:\.\d+)?) *(?:b|([kmgt])i?b?)$/i.exec(text) ?? []
  const bytes = Number(number) * 1024 ** (prefix ? 'kmgt'.indexOf(prefix.toLowerCase()) + 1 : 0)
  if (bytes <= 2 ** 53) return Math.floor(bytes)
  throw invalid(`"${text}" is not a size; write a number and a unit, such as 512M or 2G`)
}

/** Rounded up to whole MiB. */
export function parseMib(text: string): number {
  return Math.ceil(parseBytes(text) / 2 ** 20)
}

/** A bare number is seconds, and "never" is 0. */
export function parseMs(text: string): number {
  if (text === 'never') return 0
  const [, number, unit = ''] = /^(\d+(?:\.\d+)?) *([a-z]*)$/i.exec(text) ?? []
  const microseconds = Math.round(Number(number) * Number(SECONDS[unit.toLowerCase()]) * 1e6)
  if (microseconds <= 2 ** 53) return Math.ceil(microseconds / 1000)
  throw invalid(`"${text}" is not a duration; write one such as 500ms, 30s, 5m or 6h`)
}
