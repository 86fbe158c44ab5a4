/** Templates, their builds, and the uploads that builds read. */
import { platform } from '#platform'
import { gatherRules, type WithRules } from './egress.js'
import { hasCode, invalid } from './codes.js'
import { BuildFailed } from './errors.js'
import { follow } from './events.js'
import { List } from './pages.js'
import type { DockerfileSource } from './platform.js'
import type { AnswerOf, BodyOf } from './routes.js'
import type { Transport } from './transport.js'
import type { Build, Cancellable, Data, LogLine, TemplateVersion } from './types.js'

export type Upload = AnswerOf<'GET /uploads'>['uploads'][number]

/** Give one of `directory`, `dockerfile` (its text), `image`, `archive`, `archiveFile` and `sandbox`. */
export interface BuildOptions
  extends
    WithRules<Omit<BodyOf<'POST /builds'>, 'template'>>,
    Partial<DockerfileSource>,
    Cancellable {
  /** Node only, like `directory`: the path of a file from `docker save`, or of an OCI archive. */
  archiveFile?: string
}

export interface LogOptions extends Cancellable {
  onLog?: (line: LogLine) => unknown
}

/** How long a caller who has given up waits for the build to be cancelled. */
const CANCEL_MS = 5000

/** An upload is named by its SHA-256, in hexadecimal. */
export class Uploads {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  put(digest: string, data: Data, { signal }: Cancellable = {}): Promise<void> {
    const call = { path: { digest }, data, signal, repeatable: true }
    return this.#transport.send('PUT /uploads/{digest}', call)
  }

  async exists(digest: string, { signal }: Cancellable = {}): Promise<boolean> {
    try {
      await this.#transport.json('GET /uploads/{digest}', { path: { digest }, signal })
      return true
    } catch (error) {
      if (hasCode(error, 'not_found')) return false
      throw error
    }
  }

  list({ limit, signal }: { limit?: number } & Cancellable = {}): List<Upload> {
    return new List(async (cursor) => {
      const page = await this.#transport.json('GET /uploads', { query: { limit, cursor }, signal })
      return { items: page.uploads, next: page.nextCursor }
    })
  }

  delete(digest: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /uploads/{digest}', { path: { digest }, signal })
  }
}

export class Builds {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Uploads what the build needs, and returns as soon as it has begun. */
  async start(template: string, options: BuildOptions = {}): Promise<Build> {
    const { directory, file, archiveFile, signal, ...fields } = options
    const body = { ...gatherRules(fields), template }
    const { dockerfile, image, archive, sandbox } = body
    if ([directory, archiveFile, dockerfile, image, archive, sandbox].filter(Boolean).length > 1)
      throw invalid(
        'give just one of directory, dockerfile, image, archive, archiveFile and sandbox',
      )
    if (file && !directory) throw invalid("with file, give the build's context as directory")
    const uploads = new Uploads(this.#transport)
    if (directory) {
      const disk = await platform.disk()
      Object.assign(body, await disk.uploadContext(uploads, { directory, file }, { signal }))
    }
    if (archiveFile)
      body.archive = await (await platform.disk()).uploadFile(uploads, archiveFile, { signal })
    return this.#transport.json('POST /builds', { body, signal })
  }

  #follow(build: string, signal?: AbortSignal) {
    const open = (lastId?: string) => {
      const call = { path: { build }, headers: { 'Last-Event-ID': lastId }, signal }
      return this.#transport.open('GET /builds/{build}/events', call)
    }
    return follow<{ log: LogLine; end: Build }>(this.#transport, { open, last: 'end', signal })
  }

  /** Its log from the start, until the build ends. */
  async *logs(build: string, { signal }: Cancellable = {}): AsyncGenerator<LogLine, void> {
    for await (const event of this.#follow(build, signal))
      if (event.name === 'log') yield event.data
  }

  /** Returns the build once it has ended, in whatever state. */
  async wait(build: string, { onLog, signal }: LogOptions = {}): Promise<Build> {
    let ended: Build | undefined
    for await (const event of this.#follow(build, signal))
      if (event.name === 'log') await onLog?.(event.data)
      else ended = event.data
    return ended ?? this.get(build, { signal })
  }

  get(build: string, { signal }: Cancellable = {}): Promise<Build> {
    return this.#transport.json('GET /builds/{build}', { path: { build }, signal })
  }

  /** The last 100. */
  async list({ template, signal }: { template?: string } & Cancellable = {}): Promise<Build[]> {
    return (await this.#transport.json('GET /builds', { query: { template }, signal })).builds
  }

  cancel(build: string, { signal }: Cancellable = {}): Promise<Build> {
    return this.#transport.json('POST /builds/{build}/cancel', { path: { build }, signal })
  }
}

export class Templates {
  readonly #transport: Transport

  constructor(transport: Transport) {
    this.#transport = transport
  }

  /** Builds NAME or NAME:TAG, and throws unless it is ready. An abort or an interrupt cancels it. */
  async build(
    template: string,
    { onLog, ...options }: BuildOptions & LogOptions = {},
  ): Promise<Build> {
    const builds = new Builds(this.#transport)
    const { id } = await builds.start(template, options)
    const cancel = () =>
      builds.cancel(id, { signal: AbortSignal.timeout(CANCEL_MS) }).catch(() => undefined)
    const release = platform.onInterrupt(cancel)
    const build = await builds
      .wait(id, { onLog, signal: options.signal })
      .catch(async (error: unknown) => {
        if (options.signal?.aborted) await cancel()
        throw error
      })
      .finally(release)
    if (build.state === 'ready') return build
    throw new BuildFailed(build)
  }

  /** The versions of all the project's templates, and base. */
  async list({ signal }: Cancellable = {}): Promise<TemplateVersion[]> {
    return (await this.#transport.json('GET /templates', { signal })).versions
  }

  async versions(template: string, { signal }: Cancellable = {}): Promise<TemplateVersion[]> {
    const call = { path: { template }, signal }
    return (await this.#transport.json('GET /templates/{template}', call)).versions
  }

  delete(template: string, { signal }: Cancellable = {}): Promise<void> {
    return this.#transport.send('DELETE /templates/{template}', { path: { template }, signal })
  }

  /** Gives a version a tag, or moves it there. `version` may be another tag, and is else "default". */
  tag(
    template: string,
    tag: string,
    { version, signal }: { version?: string } & Cancellable = {},
  ): Promise<void> {
    const call = { path: { template, tag }, body: { version }, signal }
    return this.#transport.send('PUT /templates/{template}/tags/{tag}', call)
  }

  untag(template: string, tag: string, { signal }: Cancellable = {}): Promise<void> {
    const call = { path: { template, tag }, signal }
    return this.#transport.send('DELETE /templates/{template}/tags/{tag}', call)
  }

  /** Removes unused versions, cached steps and uploads, and counts them. */
  prune({ signal }: Cancellable = {}): Promise<AnswerOf<'POST /prune'>> {
    return this.#transport.json('POST /prune', { signal })
  }
}
