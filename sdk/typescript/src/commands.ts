/** Commands in a sandbox: running one to its end, and handles for those in the background. */
import { encodeText, fromBase64 } from './bytes.js'
import { hasCode, invalid } from './codes.js'
import { OutputLost } from './errors.js'
import { follow } from './events.js'
import {
  checkResult,
  collect,
  type CommandEvents,
  type CommandResult,
  decodeOutput,
  type OutputEvent,
  type ResultOptions,
} from './output.js'
import type { BodyOf } from './routes.js'
import { checkData, type Idempotent, idempotent, type Transport } from './transport.js'
import type { Cancellable, ProcessInfo, Data, Exit } from './types.js'

/** A command line for the shell, or a program and its arguments, which no shell reads. */
export type Command = string | readonly string[]

type Fields = Omit<BodyOf<'POST /sandboxes/{id}/commands'>, 'argv' | 'shell' | 'background'>

export interface StartOptions extends Fields, Idempotent, Cancellable {}

export interface RunOptions extends Omit<StartOptions, 'stdin'>, ResultOptions {
  /** The command's whole input. */
  input?: Data
}

export interface CaptureOptions
  extends Omit<BodyOf<'POST /sandboxes/{id}/run'>, 'argv' | 'shell'>, Idempotent, Cancellable {
  check?: boolean
}

export interface OutputOptions extends Cancellable {
  /** Begin after this many bytes of output. */
  offset?: number
}

const SIGNALS = {
  SIGHUP: 1,
  SIGINT: 2,
  SIGQUIT: 3,
  SIGKILL: 9,
  SIGUSR1: 10,
  SIGUSR2: 12,
  SIGTERM: 15,
  SIGCONT: 18,
  SIGSTOP: 19,
}

/** How long a caller who has given up waits for the command to be killed. */
const KILL_MS = 3000

function program(command: Command): { shell: string } | { argv: readonly string[] } {
  if (typeof command === 'string') return { shell: command }
  if (Array.isArray(command) && command.length > 0) return { argv: command }
  throw invalid('a command is a line for the shell, or an array of a program and its arguments')
}

/** A command that has been started. It keeps running when this program ends. */
export class Process {
  readonly #transport: Transport
  readonly #path: { id: string; pid: number }

  constructor(
    transport: Transport,
    id: string,
    readonly pid: number,
  ) {
    this.#transport = transport
    this.#path = { id, pid }
  }

  info({ signal }: Cancellable = {}): Promise<ProcessInfo> {
    return this.#transport.json('GET /sandboxes/{id}/commands/{pid}', { path: this.#path, signal })
  }

  /** Its output as it comes, and then its exit. Nothing of it is kept in memory. */
  output({ offset = 0, signal }: OutputOptions = {}): AsyncGenerator<OutputEvent, void> {
    const open = (lastId?: string) =>
      reattach(this.#transport, this.#path, Number(lastId ?? offset), signal)
    return decodeOutput(follow<CommandEvents>(this.#transport, { open, last: 'exit', signal }))
  }

  /** Waits for its end, and returns all the output that the sandbox has kept. */
  async result(options: ResultOptions & OutputOptions = {}): Promise<CommandResult> {
    const result = await collect(this.output(options), options)
    return checkResult({ ...result, pid: this.pid }, options.check)
  }

  /** Waits for its end without reading its output. By default there is no time limit. */
  wait({ timeoutMs = 0, signal }: { timeoutMs?: number } & Cancellable = {}): Promise<Exit> {
    const call = { path: this.#path, query: { timeoutMs }, signal }
    return this.#transport.json('GET /sandboxes/{id}/commands/{pid}/exit', call)
  }

  /** It must have been started with `stdin` or `terminal`. Await each write before the next. */
  write(data: Data, { close, signal }: { close?: boolean } & Cancellable = {}): Promise<void> {
    const call = { path: this.#path, query: { close }, data, signal }
    return this.#transport.send('POST /sandboxes/{id}/commands/{pid}/input', call)
  }

  closeInput({ signal }: Cancellable = {}): Promise<void> {
    return this.write('', { close: true, signal })
  }

  resize(columns: number, rows: number, { signal }: Cancellable = {}): Promise<void> {
    const call = { path: this.#path, body: { columns, rows }, signal, repeatable: true }
    return this.#transport.send('POST /sandboxes/{id}/commands/{pid}/resize', call)
  }

  /** With `tree`, every process that it has started gets the signal too. */
  async signal(
    which: keyof typeof SIGNALS | number,
    { tree, signal }: { tree?: boolean } & Cancellable = {},
  ): Promise<void> {
    if (typeof which !== 'number' && !Object.hasOwn(SIGNALS, which))
      throw invalid(`give the signal's number, or one of ${Object.keys(SIGNALS).join(', ')}`)
    const body = { signal: typeof which === 'number' ? which : SIGNALS[which], tree }
    const call = { path: this.#path, body, signal }
    await this.#transport.send('POST /sandboxes/{id}/commands/{pid}/signal', call)
  }

  /** Kills it, and every process that it has started. */
  kill({ signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /sandboxes/{id}/commands/{pid}', {
      path: this.#path,
      signal,
    })
  }
}

function reattach(
  transport: Transport,
  path: { id: string; pid: number },
  after: number,
  signal?: AbortSignal,
): Promise<Response> {
  const call = { path, query: { after }, signal }
  return transport.open('GET /sandboxes/{id}/commands/{pid}/events', call)
}

/** One call of `run`: it feeds the command, follows it, and kills it if the call fails. */
class Run {
  /** Only where something may stop the call, since a signal makes each request slower. */
  readonly #stop?: AbortController
  #process?: Process
  #ended = false

  constructor(
    readonly transport: Transport,
    readonly id: string,
    readonly options: Pick<RunOptions, 'input' | 'signal'>,
  ) {
    if (options.signal || options.input !== undefined) this.#stop = new AbortController()
  }

  async toEnd(
    body: BodyOf<'POST /sandboxes/{id}/commands'>,
    headers: Record<string, string>,
    listeners: ResultOptions,
  ): Promise<CommandResult> {
    const [{ transport, id }, given, signal] = [this, this.options.signal, this.#stop?.signal]
    // Until the pid is known, the same key gets the same command's events from their start.
    const open = (lastId?: string) =>
      this.#process
        ? reattach(transport, { id, pid: this.#process.pid }, Number(lastId ?? 0), signal)
        : transport.open('POST /sandboxes/{id}/commands', { path: { id }, body, headers, signal })
    // It takes the pid to kill the command, so an early abort waits a little for that.
    let timer: ReturnType<typeof setTimeout> | undefined
    const abort = () => this.#stop?.abort(given?.reason)
    const onAbort = () => (this.#process ? abort() : (timer = setTimeout(abort, KILL_MS)))

    given?.addEventListener('abort', onAbort)
    try {
      const events = follow<CommandEvents>(transport, { open, last: 'exit', signal })
      return await collect(this.#observe(decodeOutput(events)), listeners)
    } catch (error) {
      // A conflict means a suspend or a rollback, and a kill would wake the sandbox.
      if (!this.#ended && !hasCode(error, 'conflict'))
        await this.#process?.kill({ signal: AbortSignal.timeout(KILL_MS) }).catch(() => undefined)
      throw error
    } finally {
      given?.removeEventListener('abort', onAbort)
      clearTimeout(timer)
      this.#stop?.abort()
    }
  }

  async *#observe(events: AsyncIterable<OutputEvent>): AsyncGenerator<OutputEvent> {
    for await (const event of events) {
      this.#ended = event.type === 'exit'
      if (event.type === 'start') this.#begin(new Process(this.transport, this.id, event.pid))
      yield event
    }
  }

  #begin(started: Process): void {
    const { input, signal } = this.options
    this.#process = started
    signal?.throwIfAborted()
    if (input === undefined) return
    started.write(input, { close: true, signal: this.#stop?.signal }).catch((error: unknown) => {
      // A command may end without reading it all. After another failure, it would wait for ever.
      if (!hasCode(error, 'conflict')) this.#stop?.abort(error)
    })
  }
}

export class Commands {
  readonly #transport: Transport
  readonly #id: string

  constructor(transport: Transport, id: string) {
    this.#transport = transport
    this.#id = id
  }

  /** Runs a command to its end, and returns all its output. If the call fails, it kills the command. */
  async run(command: Command, options: RunOptions = {}): Promise<CommandResult> {
    const { check, input, onStdout, onStderr, idempotencyKey, signal, ...fields } = options
    signal?.throwIfAborted()
    if (input !== undefined) checkData(input)
    if (input !== undefined && idempotencyKey)
      throw invalid(
        'give either input or idempotencyKey, since a repeat would send the input again',
      )
    const body = { ...program(command), ...fields, stdin: input === undefined ? undefined : true }
    const run = new Run(this.#transport, this.#id, { input, signal })
    const result = await run.toEnd(body, idempotent(idempotencyKey), { onStdout, onStderr })
    if (result.omittedBytes > 0) throw new OutputLost(result)
    return checkResult(result, check)
  }

  /**
   * Like `run`, but the server keeps `outputLimit` bytes of each stream, and counts the rest. An
   * abort does not kill the command, so give it `timeoutMs`.
   */
  async capture(command: Command, options: CaptureOptions = {}): Promise<CommandResult> {
    const { check, idempotencyKey, signal, ...fields } = options
    const { stdoutBase64, stderrBase64, ...answer } = await this.#transport.json(
      'POST /sandboxes/{id}/run',
      {
        path: { id: this.#id },
        body: { ...program(command), ...fields },
        headers: idempotent(idempotencyKey),
        signal,
      },
    )
    const stdoutBytes = stdoutBase64 ? fromBase64(stdoutBase64) : encodeText(answer.stdout)
    const stderrBytes = stderrBase64 ? fromBase64(stderrBase64) : encodeText(answer.stderr)
    return checkResult({ ...answer, stdoutBytes, stderrBytes }, check)
  }

  /** Starts a command in the background. With `terminal`, it gets one. */
  async start(command: Command, options: StartOptions = {}): Promise<Process> {
    const { idempotencyKey, signal, ...fields } = options
    const { pid } = await this.#transport.json('POST /sandboxes/{id}/commands', {
      path: { id: this.#id },
      body: { ...program(command), ...fields, background: true },
      headers: idempotent(idempotencyKey),
      signal,
    })
    return this.attach(pid)
  }

  /** The handle of a command that was started earlier, perhaps by another program. */
  attach(pid: number): Process {
    return new Process(this.#transport, this.#id, pid)
  }

  /** Those that run, and those that have ended lately. */
  async list({ signal }: Cancellable = {}): Promise<ProcessInfo[]> {
    const call = { path: { id: this.#id }, signal }
    return (await this.#transport.json('GET /sandboxes/{id}/commands', call)).commands
  }
}
