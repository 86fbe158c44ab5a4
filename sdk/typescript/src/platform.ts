/** What differs between Node and browsers. The import "#platform" is web.ts or node/platform.ts. */
import type { Files } from './files.js'
import type { Uploads } from './templates.js'
import type { Cancellable } from './types.js'

export type Fetch = (url: string, init: RequestInit) => Promise<Response>

export interface Settings {
  /** The API's address. By default BULKHEAD_URL, the context's, or in a browser the page's own. */
  url?: string
  /** By default BULKHEAD_API_KEY, or the context's. A page with a session's cookie needs none. */
  apiKey?: string
  /** The project to act in, in place of the key's own. By default BULKHEAD_PROJECT. */
  project?: string
  /** credd's public key in hexadecimal, to seal secrets to. By default BULKHEAD_SEAL_KEY. */
  sealKey?: string
  /** Node only: the one root to trust, in PEM. By default BULKHEAD_CA_CERT. */
  caCert?: string
  /** Node only: one of the CLI's contexts, or "none". By default BULKHEAD_CONTEXT. */
  context?: string
}

export interface Tunnel {
  readable: ReadableStream<Uint8Array>
  writable: WritableStream<Uint8Array>
}

export interface CopyOptions extends Cancellable {
  /** The guest's user to act as. By default root. */
  user?: string
  /** A name at any depth or, with a slash inside, a path from the top. `NAME/` is a directory. */
  exclude?: readonly string[]
}

export interface DockerfileSource {
  /** The build's context. */
  directory: string
  /** The Dockerfile's path, if it is not `Dockerfile` in that directory. */
  file?: string
}

export interface Disk {
  upload(files: Files, local: string, remote: string, options: CopyOptions): Promise<void>
  download(files: Files, remote: string, local: string, options: CopyOptions): Promise<void>
  /** These two return the digest of what they have uploaded. */
  uploadFile(uploads: Uploads, path: string, options: Cancellable): Promise<string>
  uploadContext(
    uploads: Uploads,
    source: DockerfileSource,
    options: Cancellable,
  ): Promise<{ dockerfile: string; context: string }>
}

export interface Platform {
  /** Fills in what the environment knows. */
  settings(given: Settings): Settings & { url: string }
  fetcher(caCert?: string): Fetch
  /** The members of a request that sends this stream. */
  streamBody(stream: ReadableStream<Uint8Array>): Promise<RequestInit>
  /** Returns the connection, or else the response that has refused it. */
  upgrade(
    url: string,
    headers: Headers,
    options: Settings & Cancellable,
  ): Promise<Tunnel | Response>
  /** Runs `cleanUp` before an interrupt ends the process, until the result is called. */
  onInterrupt(cleanUp: () => Promise<unknown>): () => Promise<void>
  disk(): Promise<Disk>
}
