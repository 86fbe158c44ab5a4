# Written by `scripts/python-sdk generate` from services/api/openapi.json. Do not edit.
"""What the SDK raises. Each of the API's error codes has a class."""

from bulkhead._failures import (
    BuildFailed,
    BulkheadError,
    CommandFailed,
    ConnectionFailed,
    IncompleteCopy,
    OutputLost,
    UntrustedProject,
)

__all__ = [
    "AlreadyExists",
    "AuditDamaged",
    "BadRange",
    "BadRequest",
    "BuildFailed",
    "BulkheadError",
    "CommandFailed",
    "CommandNotExecutable",
    "CommandNotFound",
    "Conflict",
    "ConnectionFailed",
    "DirectoryNotFound",
    "DiskFull",
    "FileNotFound",
    "GuestFailed",
    "HostBusy",
    "IncompleteCopy",
    "InternalError",
    "InvalidArgument",
    "InvalidJson",
    "MemoryUnusable",
    "MethodNotAllowed",
    "NoCapacity",
    "NotFound",
    "NotSupported",
    "OutputLost",
    "PermissionDenied",
    "PortClosed",
    "QuotaExceeded",
    "RequestTimeout",
    "SecretFailed",
    "SecretNotFound",
    "SinkFailed",
    "SnapshotDamaged",
    "SnapshotNotFound",
    "TemplateFailed",
    "TemplateNotFound",
    "TooLarge",
    "TooManyRequests",
    "ToolFailed",
    "Unauthenticated",
    "Unavailable",
    "UnknownField",
    "UntrustedProject",
    "UserNotFound",
    "VolumeNotFound",
]


class AlreadyExists(BulkheadError):
    code = "already_exists"


class AuditDamaged(BulkheadError):
    code = "audit_damaged"


class BadRange(BulkheadError):
    code = "bad_range"


class BadRequest(BulkheadError):
    code = "bad_request"


class CommandNotExecutable(BulkheadError):
    code = "command_not_executable"


class CommandNotFound(BulkheadError):
    code = "command_not_found"


class Conflict(BulkheadError):
    code = "conflict"


class DirectoryNotFound(BulkheadError):
    code = "directory_not_found"


class DiskFull(BulkheadError):
    code = "disk_full"


class FileNotFound(BulkheadError):
    code = "file_not_found"


class GuestFailed(BulkheadError):
    code = "guest_failed"


class HostBusy(BulkheadError):
    code = "host_busy"


class InternalError(BulkheadError):
    code = "internal"


class InvalidArgument(BulkheadError, ValueError):
    code = "invalid_argument"


class InvalidJson(BulkheadError):
    code = "invalid_json"


class MemoryUnusable(BulkheadError):
    code = "memory_unusable"


class MethodNotAllowed(BulkheadError):
    code = "method_not_allowed"


class NoCapacity(BulkheadError):
    code = "no_capacity"


class NotFound(BulkheadError):
    code = "not_found"


class NotSupported(BulkheadError):
    code = "not_implemented"


class PermissionDenied(BulkheadError):
    code = "permission_denied"


class PortClosed(BulkheadError):
    code = "port_closed"


class QuotaExceeded(BulkheadError):
    code = "quota_exceeded"


class RequestTimeout(BulkheadError):
    code = "request_timeout"


class SecretFailed(BulkheadError):
    code = "secret_failed"


class SecretNotFound(BulkheadError):
    code = "secret_not_found"


class SinkFailed(BulkheadError):
    code = "sink_failed"


class SnapshotDamaged(BulkheadError):
    code = "snapshot_damaged"


class SnapshotNotFound(BulkheadError):
    code = "snapshot_not_found"


class TemplateFailed(BulkheadError):
    code = "template_failed"


class TemplateNotFound(BulkheadError):
    code = "template_not_found"


class TooLarge(BulkheadError):
    code = "too_large"


class TooManyRequests(BulkheadError):
    code = "too_many_requests"


class ToolFailed(BulkheadError):
    code = "tool_failed"


class Unauthenticated(BulkheadError):
    code = "unauthenticated"


class Unavailable(BulkheadError):
    code = "unavailable"


class UnknownField(BulkheadError):
    code = "unknown_field"


class UserNotFound(BulkheadError):
    code = "user_not_found"


class VolumeNotFound(BulkheadError):
    code = "volume_not_found"


BY_CODE: dict[str, type[BulkheadError]] = {
    "already_exists": AlreadyExists,
    "audit_damaged": AuditDamaged,
    "bad_range": BadRange,
    "bad_request": BadRequest,
    "command_not_executable": CommandNotExecutable,
    "command_not_found": CommandNotFound,
    "conflict": Conflict,
    "directory_not_found": DirectoryNotFound,
    "disk_full": DiskFull,
    "file_not_found": FileNotFound,
    "guest_failed": GuestFailed,
    "host_busy": HostBusy,
    "internal": InternalError,
    "invalid_argument": InvalidArgument,
    "invalid_json": InvalidJson,
    "memory_unusable": MemoryUnusable,
    "method_not_allowed": MethodNotAllowed,
    "no_capacity": NoCapacity,
    "not_found": NotFound,
    "not_implemented": NotSupported,
    "permission_denied": PermissionDenied,
    "port_closed": PortClosed,
    "quota_exceeded": QuotaExceeded,
    "request_timeout": RequestTimeout,
    "secret_failed": SecretFailed,
    "secret_not_found": SecretNotFound,
    "sink_failed": SinkFailed,
    "snapshot_damaged": SnapshotDamaged,
    "snapshot_not_found": SnapshotNotFound,
    "template_failed": TemplateFailed,
    "template_not_found": TemplateNotFound,
    "too_large": TooLarge,
    "too_many_requests": TooManyRequests,
    "tool_failed": ToolFailed,
    "unauthenticated": Unauthenticated,
    "unavailable": Unavailable,
    "unknown_field": UnknownField,
    "user_not_found": UserNotFound,
    "volume_not_found": VolumeNotFound,
}
