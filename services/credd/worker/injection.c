/* Adds secrets to a request. */
#include "services/credd/worker/injection.h"

#include "services/common/base64.h"
#include "services/common/http.h"
#include "services/common/secret.h"
#include "services/credd/worker/aws.h"
#include "services/credd/worker/places.h"
#include "services/credd/worker/pushes.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_DENIED, __VA_ARGS__)
/* Of a body that is held back, and of all that are. */
#define BODY_MAX (8 * MIB)
#define BODIES_MAX (32 * MIB)

typedef struct Injection {
    json_object *values;
    bool needs_body;
    bool unchecked; /* it is a push whose refs have yet to be read */
    Buffer body;    /* while the request is held */
    Buffer refusal; /* of the push */
    bool has_chunks;
    AwsChunks chunks;
    size_t charged;
} Injection;

static size_t charged;

#define VALUES_EACH(value, values)                                                                 \
    for (size_t index = 0; ((value) = json_object_array_get_idx(values, index)); index++)

/* The request */

/* The media type of a body that has the value's place, allocated, or NULL. */
static char *type_for(const Exchange *exchange, json_object *value) {
    const Fields *fields = &exchange->request.fields;
    const char *place = json_string(value, "header");
    const char *given = fields_get(fields, "Content-Type");

    if (!given || !exchange->has_body || fields_get(fields, "Content-Encoding"))
        return NULL;
    AUTO_FREE char *type = must(strndup(given, strcspn(given, "; \t")));
    const char *suffix = strrchr(type, '+');
    bool is_json =
        strcasecmp(type, "application/json") == 0 || (suffix && strcasecmp(suffix, "+json") == 0);
    return (after_prefix(place, PLACE_FORM) && strcasecmp(type, FORM_TYPE) == 0) ||
                   (after_prefix(place, PLACE_JSON) && is_json)
               ? TAKE(type)
               : NULL;
}

/* In doubt it is, however the path is spelled. */
static bool is_push(const Exchange *exchange) {
    AUTO_FREE char *path = http_decode(exchange->target, strlen(exchange->target), false);

    return !streq(exchange->method, "GET") && (!path || strcasestr(path, "receive-pack"));
}

/* The places */

static bool header_has_placeholder(const Fields *fields, const char *name) {
    FIELDS_EACH (field, fields) {
        AUTO_BUFFER Buffer login = {0};

        if (strcasecmp(field.name, name) != 0)
            continue;
        if (strncasecmp(field.value, "Basic ", strlen("Basic ")) == 0)
            base64_decode(field.value + strlen("Basic "), &login);
        if (strstr(field.value, SECRET_PLACEHOLDER) ||
            strstr(buffer_text(&login), SECRET_PLACEHOLDER))
            return true;
    }
    return false;
}

/* The text is NULL to remove it. */
static void set_parameter(Exchange *exchange, const char *name, const char *text, bool always) {
    size_t path = strcspn(exchange->target, "?");
    const char *query = exchange->target + path + (exchange->target[path] == '?');
    AUTO_BUFFER Buffer changed = {0};

    if (!form_set(query, strlen(query), name, text, &changed) && !always)
        return;
    AUTO_FREE char *old = exchange->target;
    exchange->target =
        text_format("%.*s%s%s", (int)path, old, changed.size ? "?" : "", buffer_text(&changed));
}

/* Without its parameters, the type cannot have a server read the secret in another encoding. */
static int set_member(Exchange *exchange, Buffer *body, json_object *value, Error *error) {
    bool always = !json_member(value, "only_placeholder");
    AUTO_JSON json_object *parsed = NULL;
    const char *place = json_string(value, "header");
    AUTO_FREE char *type = type_for(exchange, value);
    bool is_form = after_prefix(place, PLACE_FORM);
    AUTO_BUFFER Buffer changed = {0};

    if (!type || (!is_form && !json_begins_as_object(body->data, body->size)))
        return 0;
    if (!(is_form ? form_set : json_set)(body->data, body->size, strchr(place, ':') + 1,
                                         json_string(value, "value"), &changed) &&
        !always)
        return 0;
    /* A server might quote the body in its complaint. */
    if (!is_form && json_parse_bounded(body->data, body->size, &parsed, error) < 0)
        return REFUSE(error, "the body cannot get its secret: %s", error->message);
    buffer_consume(body, body->size);
    buffer_move(body, &changed);
    fields_remove(&exchange->request.fields, "Content-Type");
    fields_add(&exchange->request.fields, "Content-Type", type);
    return 0;
}

static int fill(Exchange *exchange, Buffer *body, json_object *value, Error *error) {
    Fields *fields = &exchange->request.fields;
    const char *place = json_string(value, "header");
    bool always = !json_member(value, "only_placeholder");

    if (after_prefix(place, PLACE_FORM) || after_prefix(place, PLACE_JSON))
        return set_member(exchange, body, value, error);
    if (after_prefix(place, PLACE_QUERY)) {
        set_parameter(exchange, place + strlen(PLACE_QUERY), json_string(value, "value"), always);
    } else if (!streq(place, PLACE_CERTIFICATE) &&
               (always || header_has_placeholder(fields, place))) {
        fields_remove(fields, place);
        fields_add(fields, place, json_string(value, "value"));
    }
    return 0;
}

static void remove_others(Exchange *exchange, json_object *places) {
    for (size_t i = 0; places && i < json_object_array_length(places); i++) {
        const char *place = json_object_get_string(json_object_array_get_idx(places, i));
        if (after_prefix(place, PLACE_QUERY))
            set_parameter(exchange, place + strlen(PLACE_QUERY), NULL, true);
        else
            fields_remove(&exchange->request.fields, place);
    }
}

/* A signature comes last, since it covers the rest. */
static int apply(Exchange *exchange, Injection *injection, Error *error) {
    json_object *signing = NULL;
    json_object *value;
    char now[SIGV4_TIME_SIZE];

    VALUES_EACH(value, injection->values)
    remove_others(exchange, json_member(value, "remove"));
    VALUES_EACH(value, injection->values) {
        if (json_member(value, "access_key_id"))
            signing = value;
        else if (fill(exchange, &injection->body, value, error) < 0)
            return -EACCES;
    }
    if (!signing)
        return 0;
    int r = aws_sign(&(AwsRequest){exchange->method, exchange->authority, exchange->target,
                                   &exchange->request.fields, &injection->body, sigv4_now(now),
                                   json_member(signing, "wildcard"),
                                   json_string(signing, "session_token")},
                     json_string(signing, "access_key_id"), json_string(signing, "value"),
                     &injection->chunks.signer, error);
    injection->has_chunks = r > 0;
    return r;
}

/* The body */

/* git takes an answer only once it has sent its whole pack. */
static void refuse_push(Exchange *exchange, Injection *injection) {
    buffer_done(&injection->body);
    if (exchange->request.ended)
        exchange_answer(exchange, "application/x-git-receive-pack-result", &injection->refusal);
}

/* Returns whether it may go ahead. */
static int check_push(Exchange *exchange, Injection *injection, Error *error) {
    Buffer *body = &injection->body;
    json_object *value;

    if (injection->refusal.size > 0) {
        refuse_push(exchange, injection);
        return 0;
    }
    int r = fields_get(&exchange->request.fields, "Content-Encoding") ? -EPROTO : 0;
    VALUES_EACH(value, injection->values)
    if (r == 0 && json_member(value, "repository"))
        r = push_check(buffer_text(body), MIN_OF(body->size, PUSH_HEAD_MAX),
                       json_member(value, "push"), &injection->refusal);
    if (r == -EACCES)
        refuse_push(exchange, injection);
    if (r == -EPROTO || (r == -EAGAIN && (exchange->request.ended || body->size >= PUSH_HEAD_MAX)))
        return REFUSE(error,
                      "the secret allows only an ordinary push: not signed, not compressed, "
                      "and with up to %d KiB of refs",
                      (int)(PUSH_HEAD_MAX / KIB));
    injection->unchecked = r != 0;
    return r == 0;
}

/* Returns whether the request has been released. */
static int gather(Exchange *exchange, Injection *injection, Error *error) {
    Flow *request = &exchange->request;

    buffer_move(&injection->body, &request->body);
    if (injection->body.size > BODY_MAX)
        return REFUSE(error, "a body that gets a secret, or is signed whole, may have %d MiB",
                      (int)(BODY_MAX / MIB));
    int r = injection->unchecked ? check_push(exchange, injection, error) : 1;
    if (r <= 0 || (injection->needs_body && !request->ended))
        return MIN_OF(r, 0);
    if (apply(exchange, injection, error) < 0)
        return -EACCES;
    if (injection->needs_body)
        request->length = (int64_t)injection->body.size;
    buffer_move(&request->body, &injection->body);
    buffer_done(&injection->body);
    exchange_release(exchange);
    return 1;
}

static int sign_chunks(Flow *request, AwsChunks *chunks, size_t added, Error *error) {
    AUTO_BUFFER Buffer signed_ones = {0};

    int r = aws_chunks_feed(chunks, buffer_text(&request->body) + request->body.size - added, added,
                            &signed_ones, error);
    if (r >= 0 && request->ended)
        r = aws_chunks_finish(chunks, &signed_ones, error);
    request->body.size -= added;
    buffer_move(&request->body, &signed_ones);
    return r;
}

static void charge(Injection *injection, size_t bytes) {
    charged += bytes - injection->charged;
    injection->charged = bytes;
}

int injection_rewrite(Exchange *exchange, size_t added, Error *error) {
    Injection *injection = exchange->rewriter;
    int r = 0;

    if (exchange->held && (r = gather(exchange, injection, error)) > 0)
        added = exchange->request.body.size;
    if (r >= 0 && injection->has_chunks)
        r = sign_chunks(&exchange->request, &injection->chunks, added, error);
    charge(injection, injection->body.size + injection->chunks.pending.size +
                          (injection->needs_body ? exchange->request.body.size : 0));
    if (r >= 0 && injection->charged > 0 && charged > BODIES_MAX)
        r = REFUSE(error, "too many large requests are waiting for their secrets; try again");
    if (r < 0) {
        buffer_done(&injection->body);
        aws_chunks_done(&injection->chunks);
        charge(injection, 0);
    }
    return MIN_OF(r, 0);
}

void injection_end(Exchange *exchange) {
    AUTO_FREE Injection *injection = TAKE(exchange->rewriter);

    if (!injection)
        return;
    charge(injection, 0);
    json_object_put(injection->values);
    buffer_done(&injection->refusal);
    buffer_done(&injection->body);
    aws_chunks_done(&injection->chunks);
}

void injection_begin(Exchange *exchange, json_object *values, Upstream *upstream) {
    Injection *injection = exchange->rewriter = NEW(Injection);
    json_object *value;
    Error error;

    injection->values = values;
    VALUES_EACH(value, values) {
        AUTO_FREE char *type = type_for(exchange, value);
        injection->needs_body |=
            type || (json_member(value, "access_key_id") && exchange->has_body &&
                     aws_needs_body(&exchange->request.fields));
        injection->unchecked |= json_member(value, "repository") && is_push(exchange);
    }
    exchange->held = injection->needs_body || injection->unchecked;
    if (!exchange->held && apply(exchange, injection, &error) < 0) {
        exchange_refuse(exchange, 403, "egress denied: %s", error.message);
        return;
    }
    if (!exchange->held && !injection->has_chunks)
        injection_end(exchange);
    exchange_forward(exchange, upstream);
}
