/** The API's names are in snake_case, and the SDK's in camelCase. This converts both ways. */
import { invalid } from './codes.js'

type CamelName<Name> = Name extends `${infer Head}_${infer Tail}`
  ? `${Head}${Capitalize<CamelName<Tail>>}`
  : Name

/** What the API answers, as the SDK returns it. */
export type Camel<T> = T extends readonly (infer Item)[]
  ? Camel<Item>[]
  : T extends object
    ? string extends keyof T
      ? T
      : { [Name in keyof T as CamelName<Name>]: Camel<T[Name]> }
    : T

/** What the API takes, as the SDK takes it. A time may be a Date. */
export type Input<T> = T extends readonly (infer Item)[]
  ? readonly Input<Item>[]
  : T extends object
    ? string extends keyof T
      ? Readonly<T>
      : {
          [Name in keyof T as CamelName<Name>]: Name extends 'expires_at' | 'since' | 'until'
            ? T[Name] | Date
            : Input<T[Name]>
        }
    : T

/** The members whose own keys are someone's data, and so keep their spelling. */
export const VERBATIM: readonly string[] = [
  'aliases',
  'build_args',
  'buildArgs',
  'claims',
  'details',
  'env',
  'labels',
  'metadata',
  'permissions',
  'within',
]

function rename(value: unknown, spell: (name: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => rename(item, spell))
  if (typeof value !== 'object' || value === null || value instanceof Date) return value
  return Object.fromEntries(
    Object.entries(value).map(([name, member]) => [
      spell(name),
      VERBATIM.includes(name) ? member : rename(member, spell),
    ]),
  )
}

export function snakeName(name: string): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
}

export function camelName(name: string): string {
  return name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase())
}

/** The JSON that the API has for an object of the SDK's. */
export function toWire(value: unknown): string {
  return JSON.stringify(
    rename(value, snakeName),
    function (this: Record<string, unknown>, name, member: unknown) {
      // JSON turns both into null, which the API reads as "left out".
      if (member === null && this[name] instanceof Date)
        throw invalid(`${camelName(name)} is not a valid date`)
      if (typeof member === 'number' && !Number.isFinite(member))
        throw invalid(`${camelName(name)} must be a number, not ${member}`)
      return member
    },
  )
}

export function fromWire(text: string): unknown {
  return rename(JSON.parse(text), camelName)
}
