/** The API's objects by name. Their fields come from the OpenAPI document. */
import type { Camel, Input } from './names.js'
import type { Schemas } from './routes.js'

export type ActionRecord = Camel<Schemas['ActionRecord']>
export type Activity = Camel<Schemas['Activity']>
export type Approval = Camel<Schemas['Approval']>
export type Build = Camel<Schemas['Build']>
export type Change = Camel<Schemas['Change']>
export type ProcessInfo = Camel<Schemas['Process']>
export type EgressRecord = Camel<Schemas['EgressRecord']>
export type Entry = Camel<Schemas['Entry']>
export type Exit = Camel<Schemas['Exit']>
export type FileChange = Camel<Schemas['FileChange']>
export type FileChanges = Camel<Schemas['FileChanges']>
export type FileState = Camel<Schemas['FileState']>
export type FoundRecord = Camel<Schemas['FoundRecord']>
export type Holdings = Camel<Schemas['Holdings']>
export type Host = Camel<Schemas['Host']>
export type Installation = Camel<Schemas['Installation']>
export type Key = Camel<Schemas['Key']>
export type LifecycleRecord = Camel<Schemas['Lifecycle']>
export type LogLine = Camel<Schemas['Log']>
export type Login = Camel<Schemas['Login']>
export type Sink = Camel<Schemas['Sink']>
export type Tripwires = Camel<Schemas['Tripwires']>
export type Policy = Camel<Schemas['Policy']>
export type Pool = Camel<Schemas['Pool']>
export type Project = Camel<Schemas['Project']>
export type Quota = Camel<Schemas['Quota']>
export type Role = Camel<Schemas['Role']>
export type SandboxInfo = Camel<Schemas['Sandbox']>
export type Secret = Camel<Schemas['Secret']>
export type SecretRecord = Camel<Schemas['SecretRecord']>
export type Snapshot = Camel<Schemas['Snapshot']>
export type StorageUse = Camel<Schemas['Storage']>
export type TemplateVersion = Camel<Schemas['TemplateVersion']>
export type Usage = Camel<Schemas['Usage']>
export type User = Camel<Schemas['User']>
export type Volume = Camel<Schemas['Volume']>

export type Binding = Input<Schemas['Binding']>
export type ErrorCode = Schemas['Error']['code']
export type Rules = Input<Schemas['Policy']>

export interface Cancellable {
  /** Aborting it rejects the call with the signal's reason. */
  signal?: AbortSignal
}

/** Bytes to send. A stream is not sent a second time, so its request is never retried. */
export type Data =
  string | Uint8Array | ArrayBuffer | Blob | ReadableStream<Uint8Array> | AsyncIterable<Uint8Array>
