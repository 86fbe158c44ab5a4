/** bulkhead-sdk, for Node and for browsers. */
export { Client } from './client.js'
export { Sandbox } from './sandbox.js'
export * from './errors.js'
export { toWire as toApiJson } from './names.js'

export type * from './commands.js'
export type {
  ApprovalFilter,
  Approvals,
  CheckOptions,
  Decision,
  GrantOptions,
  RuleOptions,
  SandboxEgress,
  Suggestion,
} from './egress.js'
export type {
  ArchiveOptions,
  FileOptions,
  Files,
  GuestPath,
  Mode,
  ReadOptions,
  Watch,
  WriteOptions,
} from './files.js'
export type { CommandResult, OutputEvent, ResultOptions } from './output.js'
export type * from './pages.js'
export type * from './people.js'
export type { CopyOptions, Fetch, Tunnel } from './platform.js'
export type { Ports, TokenOptions } from './ports.js'
export type * from './projects.js'
export type * from './records.js'
export type * from './sandbox.js'
export type { SecretOptions, Secrets, SecretScope } from './secrets.js'
export type { SinkOptions, Sinks } from './sinks.js'
export type * from './storage.js'
export type * from './templates.js'
export type { ClientOptions } from './transport.js'
export type * from './types.js'
