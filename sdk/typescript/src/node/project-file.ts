/** Reads bulkhead.yaml. Every value is taken as text, as by the CLI, so that 010 and no stay as written. */
import { createHash } from 'node:crypto'
import { statSync } from 'node:fs'
import {
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  parseAllDocuments,
} from 'yaml'
import { invalid } from '../codes.js'
import { BulkheadError } from '../errors.js'
import type { CreateOptions } from '../sandbox.js'
import type { SinkOptions } from '../sinks.js'
import { parseBytes, parseCount, parseMib, parseMs } from './quantities.js'
import { decodeText, readBytes } from './text.js'

const FILE_MAX = 64 * 1024
const ITEMS_MAX = 512

export interface ProjectFile {
  path: string
  /** The SHA-256 of its bytes. */
  digest: string
  /** What it says of the sandbox, as `Sandbox.create` takes it. Nobody has approved these. */
  options: CreateOptions
  dockerfile?: string
  ports: number[]
  setup: string[]
  /** What `sinks.set` takes, by name. Nothing adds them by itself. */
  sinks: Map<string, SinkOptions>
}

/** Each key's reader. */
type Keys = Record<string, (node: unknown, key: string) => unknown>

class Reader {
  /** Where the node that is being read begins. */
  offset = 0
  /** An alias counts each time that it is used. */
  #taken = 0

  constructor(readonly document: Document) {}

  visit(given: unknown): unknown {
    const node = isAlias(given) ? given.resolve(this.document) : given
    if (isNode(given)) this.offset = given.range?.[0] ?? this.offset
    if (isAlias(given) && !node)
      throw invalid(`*${given.source} is no alias; quote a rule that begins with *`)
    return node
  }

  text(given: unknown, what: string): string {
    const node = this.visit(given)
    const value = node === null ? '' : isScalar(node) ? node.source : undefined
    if (value === undefined || value.includes('\0'))
      throw invalid(
        `${what} must be one piece of text${isMap(node) ? '; quote it if it has a colon' : ''}`,
      )
    if ((this.#taken += value.length + 1) > 4 * FILE_MAX)
      throw invalid('its aliases make the file too large')
    return value
  }

  /** One value stands for a list of one. */
  list<T>(node: unknown, what: string, read: (item: unknown) => T): T[] {
    const items = isSeq(node) ? node.items : [node]
    if (items.length > ITEMS_MAX) throw invalid(`${what} may have ${ITEMS_MAX} items`)
    return items.map((item) => read(this.visit(item)))
  }

  mapping(node: unknown, keys: Keys): void {
    if (!isMap(node)) throw invalid('the file must be one document of lines such as "memory: 2G"')
    const seen = new Set<string>()
    for (const pair of node.items) {
      const given = this.text(pair.key, 'a key')
      const key = given.replaceAll('_', '-')
      if (!Object.hasOwn(keys, key))
        throw invalid(
          `unknown key ${JSON.stringify(given)}; the keys are ${Object.keys(keys).join(', ')}`,
        )
      if (seen.has(key)) throw invalid(`${key} is given twice`)
      seen.add(key)
      const value = this.visit(pair.value)
      if (!isNull(value)) keys[key]?.(value, key)
    }
  }
}

function isNull(node: unknown): boolean {
  return (
    node === null ||
    (isScalar(node) && node.type === 'PLAIN' && /^(|~|null)$/i.test(node.source ?? ''))
  )
}

function answer(text: string, key: string): boolean {
  if (/^(true|yes|false|no)$/i.test(text)) return /^[ty]/i.test(text)
  throw invalid(`${key} must be true or false`)
}

function action(text: string, key: string): 'pause' | 'suspend' | 'delete' {
  if (text === 'pause' || text === 'suspend' || text === 'delete') return text
  throw invalid(`${key} must be pause, suspend or delete`)
}

function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= 65535) return Number(text)
  throw invalid(`"${text}" is not a port`)
}

function pathBelow(text: string): string {
  if (!/^$|^[/~]|(^|\/)\.\.(\/|$)/.test(text)) return text
  throw invalid(`"${text}" is not a path within the repository`)
}

/** The message does not quote the text, in case it is the value that was put there. */
function attachment(text: string): { name: string; env?: string } {
  const [, name, env] = /^([\w.-]+)(?:=(\w+))?$/.exec(text) ?? []
  if (name) return env ? { name, env } : { name }
  throw invalid('a secret is given as NAME, or NAME=VARIABLE; its value goes to `secrets.set`')
}

function variables(reader: Reader, node: unknown): Record<string, string> {
  if (!isMap(node) || node.items.length > ITEMS_MAX)
    throw invalid(`env must have a line NAME: VALUE for each of up to ${ITEMS_MAX} variables`)
  const found = new Map<string, string>()
  for (const pair of node.items) {
    const name = reader.text(pair.key, "a variable's name")
    if (!name || name.includes('=') || found.has(name))
      throw invalid(`the variable "${name}" is given twice, or is no name`)
    found.set(name, reader.text(pair.value, "a variable's value"))
  }
  return Object.fromEntries(found)
}

/** A step's `files` steer only the CLI's cache, so they are checked and not kept. */
function step(reader: Reader, node: unknown): string {
  if (!isMap(node)) return reader.text(node, 'a command')
  const found: { run?: string } = {}
  reader.mapping(node, {
    run: (value) => (found.run = reader.text(value, 'a command')),
    files: (value, key) => reader.list(value, key, (item) => pathBelow(reader.text(item, key))),
  })
  if (found.run === undefined) throw invalid('this step has no "run"')
  return found.run
}

/** credd checks the values. */
function addSink(reader: Reader, node: unknown, sinks: ProjectFile['sinks']): void {
  const found: Record<string, unknown> = {}
  const text = (value: unknown, key: string) => (found[key] = reader.text(value, key))
  if (isMap(node))
    reader.mapping(node, {
      ...{ name: text, type: text, url: text, format: text, header: text },
      kinds: (value, key) =>
        (found[key] = reader.list(value, key, (item) => reader.text(item, key))),
    })
  const { name, ...sink } = found
  if (typeof name !== 'string' || !name || sinks.has(name) || !('type' in sink))
    throw invalid('each sink needs a "name" of its own, and a "type"')
  sinks.set(name, sink as unknown as SinkOptions)
}

function topKeys(reader: Reader, file: ProjectFile): Keys {
  type Parse<T> = (text: string, key: string) => T
  const asIs = (text: string) => text
  const many = <T>(node: unknown, key: string, parse: Parse<T>) =>
    reader.list(node, key, (item) => parse(reader.text(item, key), key))
  const option =
    <Name extends keyof CreateOptions>(name: Name, parse: Parse<CreateOptions[Name]>) =>
    (node: unknown, key: string) =>
      (file.options[name] = parse(reader.text(node, key), key))
  const rules =
    (name: 'allow' | 'deny' | 'ask' | 'profiles' | 'tripwires' | 'narrow') => (node: unknown) =>
      (file.options[name] = many(node, name, asIs))

  return {
    template: option('template', asIs),
    dockerfile: (node, key) => (file.dockerfile = pathBelow(reader.text(node, key))),
    cpus: option('cpus', parseCount),
    memory: option('memoryMib', parseMib),
    disk: option('diskMib', parseMib),
    allow: rules('allow'),
    deny: rules('deny'),
    ask: rules('ask'),
    tripwires: rules('tripwires'),
    'egress-budget': option('budgetBytes', parseBytes),
    narrow: rules('narrow'),
    profiles: rules('profiles'),
    internet: option('internet', answer),
    secrets: (node, key) => (file.options.secrets = many(node, key, attachment)),
    env: (node) => (file.options.env = variables(reader, node)),
    ports: (node, key) => (file.ports = many(node, key, port)),
    'idle-timeout': option('idleTimeoutMs', parseMs),
    'idle-action': option('idleAction', action),
    'auto-wake': option('autoWake', answer),
    'max-lifetime': option('maxLifetimeMs', parseMs),
    'lifetime-action': option('lifetimeAction', action),
    setup: (node, key) => (file.setup = reader.list(node, key, (item) => step(reader, item))),
    sinks: (node, key) => reader.list(node, key, (item) => addSink(reader, item, file.sinks)),
  }
}

/** What a web page leaves in copied text, and the parser's words do not name. */
function likelyCause(text: string): string {
  if (text.includes('\u00a0')) return '; replace its no-break spaces'
  return text.includes('```') ? '; remove the lines with ```' : ''
}

export function parseProjectFile(bytes: Uint8Array, path: string): ProjectFile {
  const digest = createHash('sha256').update(bytes).digest('hex')
  const file: ProjectFile = { path, digest, options: {}, ports: [], setup: [], sinks: new Map() }
  const lineCounter = new LineCounter()
  const refusal = (offset: number, why: string) =>
    invalid(`${path}:${lineCounter.linePos(offset).line}: ${why}`)
  // YAML counts a lone carriage return as a line break, and this parser does not.
  const text = decodeText(Buffer.from(bytes), path).replace(/\r\n?/g, '\n')
  const settings = { schema: 'failsafe', uniqueKeys: false, prettyErrors: false, lineCounter }
  let seen = false

  for (const document of parseAllDocuments(text, settings)) {
    const [fault] = document.errors
    if (fault) throw refusal(fault.pos[0], fault.message + likelyCause(text))
    const reader = new Reader(document)
    try {
      const top = reader.visit(document.contents)
      if (isNull(top)) continue
      reader.mapping(seen ? undefined : top, topKeys(reader, file))
      seen = true
      if (file.dockerfile && file.options.template)
        throw invalid('give one of template and dockerfile')
    } catch (error) {
      throw error instanceof BulkheadError ? refusal(reader.offset, error.message) : error
    }
  }
  return file
}

/** It only reads. `createFromProject` also applies the rules of trust. */
export function readProjectFile(path = 'bulkhead.yaml'): ProjectFile {
  const stats = statSync(path, { throwIfNoEntry: false })
  if (stats && (!stats.isFile() || stats.size > FILE_MAX))
    throw invalid(`${path} must be a file of at most ${FILE_MAX / 1024} KiB`)
  return parseProjectFile(readBytes(path), path)
}
