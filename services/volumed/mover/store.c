/* One request to the object store. api has it signed, and decides whether to repeat it. */
#include "services/common/base64.h"
#include "services/common/daemon.h"
#include "services/volumed/mover/job.h"

#define COMPLAINT_MAX (64 * KIB)
#define CODE_LENGTH_MAX 64

/* The body is NULL for a request without one. */
static void format_request(const S3Url *url, json_object *params, const Buffer *body, Buffer *out) {
    json_object *signature = json_member(params, "signature");

    buffer_printf(out,
                  "%s %s/%s HTTP/1.1\r\nHost: %s\r\nX-Amz-Content-Sha256: %s\r\nX-Amz-Date: %s\r\n"
                  "Authorization: %s\r\n",
                  json_string(params, "method"), url->path, json_string(params, "name"),
                  url->endpoint.authority, json_string(params, "sha256"),
                  json_string(signature, "time"), json_string(signature, "authorization"));
    if (json_member(signature, "session_token"))
        buffer_printf(out, "X-Amz-Security-Token: %s\r\n", json_string(signature, "session_token"));
    if (body)
        buffer_printf(out, "Content-Type: application/octet-stream\r\nContent-Length: %zu\r\n",
                      body->size);
    buffer_add(out, "\r\n");
    if (body)
        buffer_append(out, body->data, body->size);
}

/* The name that S3 gives an error, such as AccessDenied. */
static json_object *error_code(Buffer *answer) {
    const char *start = strstr(buffer_text(answer), "<Code>");

    start = start ? start + strlen("<Code>") : "";
    AUTO_FREE char *code =
        must(strndup(start, MIN_OF(strspn(start, TAG_LETTERS), CODE_LENGTH_MAX)));
    return json_str(code);
}

int store_request(Step *step, Error *error) {
    bool puts = streq(json_string(step->params, "method"), "PUT");
    size_t most = (size_t)json_integer(step->params, "most") + COMPLAINT_MAX;
    int server = ipc_fds_take(step->fds, "server");
    AUTO_BUFFER Buffer request = {0};
    AUTO_BUFFER Buffer answer = {0};
    Lane *lane = step->lane;
    S3Url url;

    if (s3_url_parse(this_daemon.settings.s3_url, &url, error) < 0 ||
        (server >= 0 && s3_client_open(&lane->client, server, &url, error) < 0))
        return -EIO;
    if (!lane->client.open)
        return ERROR_SET(error, ERR_INTERNAL, "the mover was given no connection");
    format_request(&url, step->params, puts ? &lane->body : NULL, &request);
    int status = http_exchange(&lane->client, &request, most, &answer, error);
    if (status < 0)
        return status;

    if (status / 100 != 2) {
        STEP_YIELD(step, "code", error_code(&answer));
    } else if (!puts) {
        buffer_done(&lane->body);
        buffer_move(&lane->body, &answer);
    }
    STEP_YIELD(step, "status", json_int(status));
    STEP_YIELD(step, "connected", json_boolean(lane->client.open));
    STEP_YIELD(step, "size", json_int((int64_t)lane->body.size));
    return 0;
}

int body_set(Step *step, Error *error) {
    buffer_done(&step->lane->body);
    return base64_decode(json_string(step->params, "body"), &step->lane->body) < 0
               ? ERROR_SET(error, ERR_INTERNAL, "the mover was given no body")
               : 0;
}

int body_get(Step *step, Error *error) {
    const Buffer *body = &step->lane->body;
    AUTO_FREE char *text =
        body->size > SMALL_BODY_MAX ? NULL : base64_encode(body->data, body->size);

    STEP_YIELD(step, "body", json_str(text));
    return 0;
}
