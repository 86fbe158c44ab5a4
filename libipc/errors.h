/* Every code that a failure can have, with its name in messages and its status in HTTP. */
#pragma once

// clang-format off
#define ERROR_CODES(X) \
    /* Those of the API, which openapi.json explains. */ \
    X(BAD_REQUEST, "bad_request", 400) \
    X(INVALID_JSON, "invalid_json", 400) \
    X(INVALID_ARGUMENT, "invalid_argument", 400) \
    X(UNKNOWN_FIELD, "unknown_field", 400) \
    X(UNAUTHENTICATED, "unauthenticated", 401) \
    X(PERMISSION_DENIED, "permission_denied", 403) \
    X(NOT_FOUND, "not_found", 404) \
    X(FILE_NOT_FOUND, "file_not_found", 404) \
    X(SECRET_NOT_FOUND, "secret_not_found", 404) \
    X(SNAPSHOT_NOT_FOUND, "snapshot_not_found", 404) \
    X(TEMPLATE_NOT_FOUND, "template_not_found", 404) \
    X(VOLUME_NOT_FOUND, "volume_not_found", 404) \
    X(METHOD_NOT_ALLOWED, "method_not_allowed", 405) \
    X(REQUEST_TIMEOUT, "request_timeout", 408) \
    X(CONFLICT, "conflict", 409) \
    X(ALREADY_EXISTS, "already_exists", 409) \
    X(AUDIT_DAMAGED, "audit_damaged", 409) \
    X(MEMORY_UNUSABLE, "memory_unusable", 409) \
    X(SNAPSHOT_DAMAGED, "snapshot_damaged", 409) \
    X(TOO_LARGE, "too_large", 413) \
    X(BAD_RANGE, "bad_range", 416) \
    X(COMMAND_NOT_FOUND, "command_not_found", 422) \
    X(COMMAND_NOT_EXECUTABLE, "command_not_executable", 422) \
    X(DIRECTORY_NOT_FOUND, "directory_not_found", 422) \
    X(USER_NOT_FOUND, "user_not_found", 422) \
    X(SECRET_FAILED, "secret_failed", 422) \
    X(SINK_FAILED, "sink_failed", 422) \
    X(TEMPLATE_FAILED, "template_failed", 422) \
    X(TOOL_FAILED, "tool_failed", 422) \
    X(HOST_BUSY, "host_busy", 429) \
    X(QUOTA_EXCEEDED, "quota_exceeded", 429) \
    X(TOO_MANY_REQUESTS, "too_many_requests", 429) \
    X(INTERNAL, "internal", 500) \
    X(NOT_IMPLEMENTED, "not_implemented", 501) \
    X(GUEST_FAILED, "guest_failed", 502) \
    X(PORT_CLOSED, "port_closed", 502) \
    X(NO_CAPACITY, "no_capacity", 503) \
    X(UNAVAILABLE, "unavailable", 503) \
    X(DISK_FULL, "disk_full", 507) \
    /* Only E2B's dialect shows these. */ \
    X(SANDBOX_GONE, "sandbox_gone", 502) \
    X(TEMPLATE_BUILDING, "template_building", 503) \
    /* Between the daemons. */ \
    X(UNKNOWN_METHOD, "unknown_method", 500) \
    X(STALE, "stale", 500) \
    X(BUSY, "busy", 500) \
    X(VMM_FAILED, "vmm_failed", 500) \
    X(VMM_INTERRUPTED, "vmm_interrupted", 500) \
    X(VMM_REFUSED, "vmm_refused", 500) \
    X(VMM_SILENT, "vmm_silent", 500) \
    /* The gateway's, about one connection. */ \
    X(DENIED, "denied", 500) \
    X(UNREACHABLE, "unreachable", 500) \
    X(DIAL, "dial", 500) \
    X(HANDSHAKE, "handshake", 500) \
    X(INSPECT, "inspect", 500) \
    X(ABORTED, "aborted", 500) \
    /* The client's own. */ \
    X(USAGE, "usage", 500) \
    X(NO_KVM, "no_kvm", 500) /* only emulation would work, and the settings do not name it */ \
    X(BUILD_FAILED, "build_failed", 500)

#define ERROR_CONSTANT(constant, name, status) ERR_##constant,
typedef enum ErrorCode { ERR_NONE, ERROR_CODES(ERROR_CONSTANT) } ErrorCode;
// clang-format on

const char *error_name(ErrorCode code);
/* A name that this release does not know is ERR_INTERNAL. */
ErrorCode error_from_name(const char *name);
int error_status(ErrorCode code);
