/** From an error's code to its class. */
import * as errors from './errors.js'
import { BulkheadError, type ErrorDetails } from './errors.js'
import type { ErrorCode } from './types.js'

const CLASSES: Record<ErrorCode, typeof BulkheadError> = {
  already_exists: errors.AlreadyExists,
  audit_damaged: errors.AuditDamaged,
  bad_range: errors.BadRange,
  bad_request: errors.BadRequest,
  command_not_executable: errors.CommandNotExecutable,
  command_not_found: errors.CommandNotFound,
  conflict: errors.Conflict,
  directory_not_found: errors.DirectoryNotFound,
  disk_full: errors.DiskFull,
  file_not_found: errors.FileNotFound,
  guest_failed: errors.GuestFailed,
  host_busy: errors.HostBusy,
  internal: errors.InternalError,
  invalid_argument: errors.InvalidArgument,
  invalid_json: errors.InvalidJson,
  memory_unusable: errors.MemoryUnusable,
  method_not_allowed: errors.MethodNotAllowed,
  no_capacity: errors.NoCapacity,
  not_found: errors.NotFound,
  not_implemented: errors.NotSupported,
  permission_denied: errors.PermissionDenied,
  port_closed: errors.PortClosed,
  quota_exceeded: errors.QuotaExceeded,
  request_timeout: errors.RequestTimeout,
  secret_failed: errors.SecretFailed,
  sink_failed: errors.SinkFailed,
  secret_not_found: errors.SecretNotFound,
  snapshot_damaged: errors.SnapshotDamaged,
  snapshot_not_found: errors.SnapshotNotFound,
  template_failed: errors.TemplateFailed,
  template_not_found: errors.TemplateNotFound,
  too_large: errors.TooLarge,
  too_many_requests: errors.TooManyRequests,
  tool_failed: errors.ToolFailed,
  unauthenticated: errors.Unauthenticated,
  unavailable: errors.Unavailable,
  unknown_field: errors.UnknownField,
  user_not_found: errors.UserNotFound,
  volume_not_found: errors.VolumeNotFound,
}

/** A newer server may send a code that has no class here. */
export function errorFor(code: ErrorCode, message: string, details?: ErrorDetails): BulkheadError {
  return new (Object.hasOwn(CLASSES, code) ? CLASSES[code] : BulkheadError)(code, message, details)
}

export function invalid(message: string): BulkheadError {
  return errorFor('invalid_argument', message)
}

export function hasCode(error: unknown, ...codes: BulkheadError['code'][]): boolean {
  return error instanceof BulkheadError && codes.includes(error.code)
}
