/* Checks what an admin says about a sink. A worker puts all of it into requests as it is. */
#include "services/credd/sink_definition.h"

#include "services/common/base64.h"
#include "services/common/clock.h"
#include "services/common/secret.h"
#include "services/common/sink.h"
#include "services/credd/binding.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define KEY_BYTES_MIN 16
#define CLOCK_SKEW (60 * SEC)
#define SYSLOG_PORT "6514"

static bool is_among(const char *text, const char *const *words) {
    while (*words && !streq(text, *words))
        words++;
    return *words;
}

#define IS_AMONG(text, ...) is_among(text, (const char *const[]){__VA_ARGS__, NULL})

int sink_address(json_object *sink, HttpsUrl *ret, Error *error) {
    const char *url = json_string(sink, "url");

    if (!streq(json_string(sink, "type"), SINK_SYSLOG))
        return https_url_parse("the URL", url, ret, error);
    *ret = (HttpsUrl){0};
    return after_prefix(url, "tls://") &&
                   endpoint_parse(url + strlen("tls://"), SYSLOG_PORT, &ret->endpoint)
               ? 0
               : REFUSE(error, "the URL of a syslog server must be tls://HOST[:PORT]");
}

/* Each type. The token is "" if there is none. */

static int check_webhook(const char *token, Error *error) {
    const char *encoded = after_prefix(token, SINK_KEY_PREFIX);
    AUTO_BUFFER Buffer key = {0};

    if (encoded && base64_decode(encoded, &key) < 0)
        return REFUSE(error, "a key that begins with " SINK_KEY_PREFIX " must go on in base64");
    return (encoded ? key.size : strlen(token)) < KEY_BYTES_MIN
               ? REFUSE(error, "a webhook needs a token of at least %d bytes, to sign with",
                        KEY_BYTES_MIN)
               : secret_check_value(token, false, error);
}

static int check_otlp(const char *token, json_object *sink, Error *error) {
    HttpsUrl url;

    if (sink_address(sink, &url, error) < 0)
        return -EINVAL;
    if (!*url.target || streq(url.target, "/")) {
        AUTO_FREE char *whole = text_format("https://%s/v1/logs", url.endpoint.authority);
        json_object_object_add(sink, "url", json_str(whole));
    }
    if (!*token)
        return json_member(sink, "header") ? REFUSE(error, "a header needs a token") : 0;
    if (!json_member(sink, "header"))
        json_object_object_add(sink, "header", json_str(SECRET_DEFAULT_HEADER));
    return secret_check_value(token, false, error);
}

static int check_syslog(const char *token, Error *error) {
    return !*token || (strstr(token, "-----BEGIN CERTIFICATE-----") &&
                       strstr(token, "PRIVATE KEY-----"))
               ? 0
               : REFUSE(error, "the token for syslog is a client certificate and its key, in PEM");
}

static int check_chat(const char *token, json_object *sink, Error *error) {
    HttpsUrl url;

    if (json_member(sink, "url"))
        return REFUSE(error, "a chat's URL is a secret, so give it as the token alone");
    if (json_member(sink, "format") || json_member(sink, "kinds"))
        return REFUSE(error, "a chat gets approvals and tripwires as text, so it takes no format "
                             "and no kinds");
    if (https_url_parse("a chat's token, which is its URL,", token, &url, error) < 0)
        return -EINVAL;
    AUTO_FREE char *shown = text_format("https://%s", url.endpoint.authority);
    json_object_object_add(sink, "url", json_str(shown));
    return 0;
}

/* All types */

static int check_records(json_object *sink, Error *error) {
    json_object *kinds = json_member(sink, "kinds");

    if (json_member(sink, "format") && !IS_AMONG(json_string(sink, "format"), "json", "ocsf"))
        return REFUSE(error, "the format must be json or ocsf");
    for (size_t i = 0; i < json_length(kinds); i++) {
        const char *kind = json_object_get_string(json_object_array_get_idx(kinds, i));
        if (!kind || !IS_AMONG(kind, "action", "lifecycle", "egress", "secret"))
            return REFUSE(error, "the kinds of record are action, lifecycle, egress and secret");
    }
    return 0;
}

static int check_type(const char *type, const char *token, json_object *sink, Error *error) {
    if (!IS_AMONG(type, SINK_WEBHOOK, SINK_OTLP, SINK_SYSLOG, SINK_CHAT))
        return REFUSE(error, "a sink's type must be webhook, otlp, syslog or chat");
    if (json_member(sink, "header") && !streq(type, SINK_OTLP))
        return REFUSE(error, "only a sink of the type otlp takes a header");
    if (streq(type, SINK_CHAT))
        return check_chat(token, sink, error);
    if (!json_member(sink, "format"))
        json_object_object_add(sink, "format", json_str("json"));
    if (sink_address(sink, &(HttpsUrl){0}, error) < 0)
        return -EINVAL;
    return streq(type, SINK_WEBHOOK) ? check_webhook(token, error)
           : streq(type, SINK_OTLP)  ? check_otlp(token, sink, error)
                                     : check_syslog(token, error);
}

int sink_definition_parse(json_object *definition, json_object **ret, Error *error) {
    AUTO_JSON json_object *sink = json_empty();
    const char *type = "";
    const char *token = "";
    const char *since = NULL;
    const char *text = NULL;
    uint64_t start = 0;

    if (JSON_UNPACK(definition, error, FIELD_STRING("type", &type, REQUIRED, 1, 64),
                    FIELD_STRING("url", &text, OPTIONAL, 1, HTTPS_URL_MAX),
                    FIELD_STRING("token", &token, OPTIONAL, 1, SECRET_TEXT_MAX),
                    FIELD_STRING("header", &text, OPTIONAL, 1, 256),
                    FIELD_STRING("format", &text, OPTIONAL, 1, 64),
                    FIELD_ARRAY("kinds", &(json_object *){NULL}, OPTIONAL, 1, 4),
                    FIELD_STRING("since", &since, OPTIONAL, 1, 64)) < 0 ||
        (since && time_parse(since, &start, error) < 0))
        return -EINVAL;
    if (start > time_now() + CLOCK_SKEW)
        return REFUSE(error, "\"since\" is in the future");
    JSON_COPY(sink, definition, "type", "url", "format", "kinds", "header");
    json_object_object_add(sink, "has_token", json_boolean(*token));
    /* A URL may have grown by its usual path. */
    if (check_records(sink, error) < 0 || check_type(type, token, sink, error) < 0 ||
        sink_address(sink, &(HttpsUrl){0}, error) < 0)
        return -EINVAL;
    *ret = TAKE(sink);
    return 0;
}
