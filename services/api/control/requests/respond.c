/* The controller's own answers. */
#include "services/api/control/requests/respond.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/requests/actions.h"
#include "services/common/log.h"

int respond_stream(Request *request, int status, const char *type, uint64_t length) {
    action_record(request, status);
    return stream_begin(&request->stream, status, type, length);
}

void respond(Request *request, int status, const char *type, const char *body, size_t size) {
    respond_stream(request, status, type, size);
    budget_enforce();
    stream_write(&request->stream, body, size);
}

int respond_done(Request *request, int result) {
    if (result >= 0)
        respond(request, 204, NULL, NULL, 0);
    return result;
}

int respond_json(Request *request, int status, json_object *value) {
    AUTO_FREE char *text = text_format("%s\n", json_text(value));
    Error error;

    action_note_answer(request, value);
    json_object_put(value);
    /* A program may have put a sandbox's long id in a label or a name. */
    if (*request->caller.key_id && request->caller.rights.role == ROLE_AUDITOR)
        ids_shorten(text);
    /* Only a request that has changed nothing can still be refused. */
    if (request->shown.reads && budget_check(&request->memory, &error) < 0)
        respond_error(request, &error);
    else
        respond(request, status, "application/json", text, strlen(text));
    return 0;
}

void respond_events(Request *request) {
    action_record(request, 200);
    stream_begin_events(&request->stream);
}

int respond_event(Request *request, const char *name, json_object *data, uint64_t id) {
    if (!request->revoked_at)
        return stream_event(&request->stream, name, data, id);
    json_object_put(data);
    return -ECANCELED;
}

int respond_event_at(Request *request, const char *name, json_object *data, const char *cursor) {
    AUTO_BUFFER Buffer event = {0};

    buffer_printf(&event, "id: %s\n", cursor);
    event_format(&event, name, data, 0);
    return request->revoked_at ? -ECANCELED
                               : stream_write(&request->stream, event.data, event.size);
}

void respond_error(Request *request, const Error *error) {
    const Error shown = redact_error(&request->caller, error);
    int status = error_status(error->code);

    if (status >= 500 && !error_is(error, ERR_PORT_CLOSED) && !error_is(error, ERR_SANDBOX_GONE) &&
        !error_is(error, ERR_NOT_IMPLEMENTED)) {
        Error cause = *error;
        ids_shorten(cause.message);
        log_warning("%s%s%s: %s", request->method->name, *request->action.sandbox ? " " : "",
                    request->action.sandbox, cause.message);
    }
    request->action.reason = error_name(error->code);
    action_record(request, status);
    packet_send_json(request->stream.fd, PACKET_FAILED,
                     JSON_PACK({"code", json_str(error_name(shown.code))},
                               {"message", json_str(shown.message)},
                               {"revoked", request->revoked_at ? json_boolean(true) : NULL},
                               {"native", request->fails_natively ? json_boolean(true) : NULL}),
                     -EBADF);
}
