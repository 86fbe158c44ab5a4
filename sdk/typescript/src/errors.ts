/** The errors. Each of the API's codes has a class, and docs/api-reference.md says what it means. */
import type { CommandResult } from './output.js'
import type { Build, ErrorCode } from './types.js'

/** The codes of failures that only the SDK sees. */
export type ClientCode =
  'command_failed' | 'output_lost' | 'incomplete_copy' | 'build_failed' | 'untrusted_project'

export interface ErrorDetails {
  status?: number
  retryAfterMs?: number
  cause?: unknown
}

export class BulkheadError extends Error {
  /** Unlike the class's name, this survives a minifier. */
  readonly code: ErrorCode | ClientCode
  /** The HTTP status, if a response has brought the error. */
  readonly status?: number
  /** How long the server has asked to wait. */
  readonly retryAfterMs?: number

  constructor(code: ErrorCode | ClientCode, message: string, details: ErrorDetails = {}) {
    super(message, 'cause' in details ? { cause: details.cause } : undefined)
    this.name = new.target.name
    this.code = code
    this.status = details.status
    this.retryAfterMs = details.retryAfterMs
  }
}

export class AlreadyExists extends BulkheadError {}
export class AuditDamaged extends BulkheadError {}
export class BadRange extends BulkheadError {}
export class BadRequest extends BulkheadError {}
export class CommandNotExecutable extends BulkheadError {}
export class CommandNotFound extends BulkheadError {}
export class Conflict extends BulkheadError {}
export class DirectoryNotFound extends BulkheadError {}
export class DiskFull extends BulkheadError {}
export class FileNotFound extends BulkheadError {}
export class GuestFailed extends BulkheadError {}
export class HostBusy extends BulkheadError {}
export class InternalError extends BulkheadError {}
export class InvalidArgument extends BulkheadError {}
export class InvalidJson extends BulkheadError {}
export class MemoryUnusable extends BulkheadError {}
export class MethodNotAllowed extends BulkheadError {}
export class NoCapacity extends BulkheadError {}
export class NotFound extends BulkheadError {}
export class NotSupported extends BulkheadError {}
export class PermissionDenied extends BulkheadError {}
export class PortClosed extends BulkheadError {}
export class QuotaExceeded extends BulkheadError {}
export class RequestTimeout extends BulkheadError {}
export class SecretFailed extends BulkheadError {}
export class SinkFailed extends BulkheadError {}
export class SecretNotFound extends BulkheadError {}
export class SnapshotDamaged extends BulkheadError {}
export class SnapshotNotFound extends BulkheadError {}
export class TemplateFailed extends BulkheadError {}
export class TemplateNotFound extends BulkheadError {}
export class TooLarge extends BulkheadError {}
export class TooManyRequests extends BulkheadError {}
export class ToolFailed extends BulkheadError {}
export class Unauthenticated extends BulkheadError {}
export class Unavailable extends BulkheadError {}
export class UnknownField extends BulkheadError {}
export class UserNotFound extends BulkheadError {}
export class VolumeNotFound extends BulkheadError {}

/** No answer came, or it was broken off. The request may have been carried out. */
export class ConnectionFailed extends Unavailable {}

/** Under `check`, a command has ended with a status other than 0. */
export class CommandFailed extends BulkheadError {
  constructor(
    message: string,
    readonly result: CommandResult,
  ) {
    super('command_failed', message)
  }
}

/** The connection was down for so long that the sandbox has dropped some of a command's output. */
export class OutputLost extends BulkheadError {
  constructor(readonly result: CommandResult) {
    super('output_lost', `the sandbox no longer has ${result.omittedBytes} bytes of the output`)
  }
}

/** A copy has left something out, and has copied the rest. */
export class IncompleteCopy extends BulkheadError {
  constructor(readonly problems: readonly string[]) {
    const more = problems.length > 1 ? `; \`problems\` has ${problems.length - 1} more` : ''
    super('incomplete_copy', `${problems[0] ?? ''}${more}`)
  }
}

/** A template's build has failed, or was cancelled. */
export class BuildFailed extends BulkheadError {
  constructor(readonly build: Build) {
    super('build_failed', `the build ${build.id} has not succeeded: ${build.reason ?? build.state}`)
  }
}

/** A project file asks for something that needs a person's consent. */
export class UntrustedProject extends BulkheadError {
  constructor(message: string) {
    super('untrusted_project', message)
  }
}
