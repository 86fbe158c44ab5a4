/** Turns a command's events into text, and into its result. */
import { type Bytes, concat, encodeText, fromBase64, textDecoder } from './bytes.js'
import { CommandFailed, ConnectionFailed } from './errors.js'
import type { ServerEvent } from './events.js'
import type { Camel } from './names.js'
import type { Schemas } from './routes.js'
import type { Exit } from './types.js'

export interface CommandEvents {
  start: Camel<Schemas['Start']>
  stdout: Camel<Schemas['Output']>
  stderr: Camel<Schemas['Output']>
  gap: Camel<Schemas['Gap']>
  exit: Exit
}

/** `offset` counts the bytes of output so far. Give it to `output` to go on from there. */
export type OutputEvent =
  | { type: 'start'; pid: number }
  | {
      type: 'stdout' | 'stderr'
      /** Whole characters: one that is split comes with the piece that ends it. */
      text: string
      bytes: Bytes
      offset: number
    }
  | { type: 'gap'; missingBytes: number; offset: number }
  | ({ type: 'exit' } & Exit)

export interface CommandResult extends Exit {
  pid: number
  stdout: string
  stderr: string
  /** The exact bytes, for output that is not UTF-8. */
  stdoutBytes: Bytes
  stderrBytes: Bytes
  /** Output that the sandbox no longer had. `run` throws rather than return such a result. */
  omittedBytes: number
}

export interface ResultOptions {
  /** Throw CommandFailed unless the exit code is 0. */
  check?: boolean
  /** These get the output as it comes. The command waits for a promise that they return. */
  onStdout?: (text: string) => unknown
  onStderr?: (text: string) => unknown
}

export async function* decodeOutput(
  events: AsyncIterable<ServerEvent<CommandEvents>>,
): AsyncGenerator<OutputEvent, void> {
  const decoders = { stdout: textDecoder(), stderr: textDecoder() }
  let started = false
  let offset = 0

  function* unfinished(): Generator<OutputEvent> {
    for (const type of ['stdout', 'stderr'] as const) {
      const text = decoders[type].decode()
      if (text) yield { type, text, bytes: new Uint8Array(), offset }
    }
  }

  for await (const event of events) {
    if (event.name === 'gap' || event.name === 'exit') yield* unfinished()
    offset = Number(event.id ?? offset)
    switch (event.name) {
      case 'start':
        // Each new connection begins with it.
        if (!started) yield { type: 'start', pid: event.data.pid }
        started = true
        break
      case 'stdout':
      case 'stderr': {
        const { name: type, data } = event
        const bytes = 'text' in data ? encodeText(data.text) : fromBase64(data.base64)
        yield { type, text: decoders[type].decode(bytes, { stream: true }), bytes, offset }
        break
      }
      case 'gap':
        yield { type: 'gap', missingBytes: event.data.bytes, offset }
        break
      case 'exit':
        yield { type: 'exit', ...event.data }
    }
  }
}

export async function collect(
  events: AsyncIterable<OutputEvent>,
  { onStdout, onStderr }: ResultOptions,
): Promise<CommandResult> {
  const pieces = { stdout: [] as Bytes[], stderr: [] as Bytes[] }
  const texts = { stdout: '', stderr: '' }
  let [pid, omittedBytes] = [0, 0]
  let exit: Exit | undefined

  for await (const event of events) {
    if (event.type === 'start') pid = event.pid
    else if (event.type === 'gap') omittedBytes += event.missingBytes
    else if (event.type === 'exit')
      exit = { exitCode: event.exitCode, cause: event.cause, signal: event.signal }
    else {
      pieces[event.type].push(event.bytes)
      texts[event.type] += event.text
      if (event.text) await (event.type === 'stdout' ? onStdout : onStderr)?.(event.text)
    }
  }
  if (!exit) throw new ConnectionFailed('unavailable', 'the output ended before the command did')
  const [stdoutBytes, stderrBytes] = [concat(pieces.stdout), concat(pieces.stderr)]
  return { pid, ...exit, ...texts, stdoutBytes, stderrBytes, omittedBytes }
}

/** The message leaves the command line out, since that often holds a credential. */
export function checkResult(result: CommandResult, check = false): CommandResult {
  if (!check || result.exitCode === 0) return result
  const cause = result.cause === 'exit' ? '' : ` (${result.cause.replaceAll('_', ' ')})`
  const tail = result.stderr
    .trim()
    .slice(-1000)
    .replace(/[^\P{Cc}\n\t]/gu, '?')
  const message = `the command ended with status ${result.exitCode}${cause}${tail && `: ${tail}`}`
  throw new CommandFailed(message, result)
}
