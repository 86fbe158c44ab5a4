/* Writes records as each type of sink takes them. */
#include "services/credd/worker/sinks/formats.h"

#include <inttypes.h>

#include "services/common/clock.h"
#include "services/common/egress/ruleset.h"
#include "services/common/sink.h"

/* RFC 5424's "log audit". */
#define SYSLOG_FACILITY 13
#define QUOTE_BYTES 200

static json_object *record_of(json_object *item) {
    return json_member(item, "record");
}

Gravity item_gravity(json_object *item) {
    json_object *record = record_of(item);
    const char *result = json_string(record, "result");
    const char *type = json_string(record, "type");

    if (streq(type, "sandbox.tripped"))
        return GRAVITY_ALARM;
    if (streq(json_string(item, "kind"), "egress"))
        return json_object_get_boolean(json_member(record, "allowed")) ||
                       streq(json_string(record, "reason"), REASON_ASK)
                   ? GRAVITY_PLAIN
                   : GRAVITY_WARNING;
    return streq(result, "refused") || streq(result, "failed") || streq(type, "sandbox.failed") ||
                   streq(type, "sink.failing")
               ? GRAVITY_WARNING
               : GRAVITY_PLAIN;
}

char *item_name(json_object *item) {
    const char *kind = json_string(item, "kind");
    json_object *record = record_of(item);

    if (streq(kind, "egress") || streq(kind, "secret"))
        return text_format("%s.%s", kind,
                           json_string(record, streq(kind, "egress") ? "kind" : "event"));
    return must(strdup(json_string(record, streq(kind, "action") ? "action" : "type")));
}

uint64_t item_time(json_object *item) {
    json_object *record = record_of(item);
    uint64_t time = 0;

    time_parse_exactly(
        json_string(record, json_member(record, "happened_at") ? "happened_at" : "time"), &time,
        &(Error){0});
    return time;
}

static json_object *shape(json_object *item, bool ocsf) {
    return ocsf ? item_as_ocsf(item) : json_object_get(item);
}

/* Takes the value. */
static void add_json(Buffer *out, json_object *value) {
    buffer_add(out, json_text(value));
    json_object_put(value);
}

void format_webhook(json_object *items, bool ocsf, Buffer *out) {
    json_object *records = json_array();

    for (size_t i = 0; i < json_length(items); i++)
        json_object_array_add(records, shape(json_object_array_get_idx(items, i), ocsf));
    add_json(out, JSON_PACK({"records", records}));
}

/* OTLP's logs, in its JSON encoding */

static void add_attribute(json_object *attributes, const char *key, const char *value) {
    if (*value)
        json_object_array_add(attributes,
                              JSON_PACK({"key", json_str(key)},
                                        {"value", JSON_PACK({"stringValue", json_str(value)})}));
}

static json_object *as_log_record(json_object *item, bool ocsf) {
    static const struct {
        int number;
        const char *text;
    } severities[] = {{9, "INFO"}, {13, "WARN"}, {17, "ERROR"}};
    AUTO_FREE char *nanoseconds = text_format("%" PRIu64 "000", item_time(item));
    AUTO_JSON json_object *body = shape(item, ocsf);
    AUTO_FREE char *name = item_name(item);
    json_object *attributes = json_array();

    add_attribute(attributes, "log.record.uid", json_string(item, "id"));
    add_attribute(attributes, "bulkhead.kind", json_string(item, "kind"));
    add_attribute(attributes, "bulkhead.sandbox", json_string(record_of(item), "sandbox"));
    return JSON_PACK({"timeUnixNano", json_str(nanoseconds)},
                     {"severityNumber", json_int(severities[item_gravity(item)].number)},
                     {"severityText", json_str(severities[item_gravity(item)].text)},
                     {"eventName", json_str(name)},
                     {"body", JSON_PACK({"stringValue", json_str(json_text(body))})},
                     {"attributes", attributes});
}

void format_otlp(json_object *items, bool ocsf, Buffer *out) {
    json_object *first = json_object_array_get_idx(items, 0);
    json_object *attributes = json_array();
    json_object *records = json_array();

    add_attribute(attributes, "service.name", "bulkhead");
    add_attribute(attributes, "bulkhead.organisation", json_string(first, "organisation"));
    add_attribute(attributes, "bulkhead.project", json_string(first, "project"));
    for (size_t i = 0; i < json_length(items); i++)
        json_object_array_add(records, as_log_record(json_object_array_get_idx(items, i), ocsf));
    json_object *scoped =
        JSON_PACK({"scope", JSON_PACK({"name", json_str("bulkhead")})}, {"logRecords", records});
    json_object *resource = JSON_PACK({"resource", JSON_PACK({"attributes", attributes})},
                                      {"scopeLogs", json_array_of(scoped)});
    add_json(out, JSON_PACK({"resourceLogs", json_array_of(resource)}));
}

/* RFC 5424's messages, each after its length as RFC 5425 has it */

void format_syslog(json_object *items, bool ocsf, Buffer *out) {
    static const int severities[] = {6, 4, 2};
    char time[TIME_TEXT_SIZE];

    for (size_t i = 0; i < json_length(items); i++) {
        json_object *item = json_object_array_get_idx(items, i);
        AUTO_JSON json_object *body = shape(item, ocsf);
        AUTO_FREE char *message = text_format(
            "<%d>1 %s %s.%s bulkhead - %s - %s",
            SYSLOG_FACILITY * 8 + severities[item_gravity(item)],
            time_format(item_time(item), time), json_string(item, "project"),
            json_string(item, "organisation"), json_string(item, "kind"), json_text(body));
        buffer_printf(out, "%zu %s", strlen(message), message);
    }
}

/* A chat's message */

/* A guest may have chosen the text. As code, and with its names broken up, it mentions nobody and
 * has no link that a reader or the chat's own crawler could follow. */
static void add_quoted(Buffer *out, const char *text) {
    size_t size = strnlen(text, QUOTE_BYTES);
    AUTO_FREE char *kept = must(strndup(text, size - text_unfinished_size(text, size)));

    text_sanitize(kept);
    buffer_add(out, "`");
    for (const char *at = kept; *at; at++)
        if (*at == '@' || (*at == '.' && at[1] && at[1] != ' ') || after_prefix(at, "://"))
            buffer_printf(out, "[%c]", *at);
        else if (strchr("&<>", *at))
            buffer_add(out, *at == '&' ? "&amp;" : *at == '<' ? "&lt;" : "&gt;");
        else
            buffer_append(out, *at == '`' ? "'" : at, 1);
    buffer_add(out, text[size] ? "…`" : "`");
}

static const char *headline(const char *type) {
    static const char *const lines[][2] = {
        {"approval.requested", "Approval needed"}, {"approval.granted", "Approval granted"},
        {"approval.denied", "Approval denied"},    {"sandbox.tripped", "Tripwire set off"},
        {"sink.failing", "A sink is failing"},     {"sink.recovered", "A sink works again"},
        {SINK_TEST_EVENT, "Test from Bulkhead"},
    };

    for (size_t i = 0; i < COUNT(lines); i++)
        if (streq(lines[i][0], type))
            return lines[i][1];
    return "Event";
}

static void add_notice(Buffer *out, json_object *item) {
    json_object *record = record_of(item);
    const char *reason = json_string(record, "reason");

    buffer_printf(out, "%s in `%s/%s`", headline(json_string(record, "type")),
                  json_string(item, "organisation"), json_string(item, "project"));
    if (json_member(record, "sandbox"))
        buffer_printf(out, ", sandbox `%s`", json_string(record, "sandbox"));
    if (json_member(record, "owner"))
        buffer_printf(out, " of `%s`", json_string(record, "owner"));
    if (*reason) {
        buffer_add(out, ": ");
        add_quoted(out, reason);
    }
    if (streq(json_string(record, "type"), "approval.requested"))
        buffer_printf(out, "\nAnswer in the console, or with `bulkhead approval grant %.*s`",
                      (int)strspn(reason, "abcdefghijklmnopqrstuvwxyz0123456789"), reason);
}

void format_chat(json_object *items, Buffer *out) {
    AUTO_BUFFER Buffer text = {0};

    for (size_t i = 0; i < json_length(items); i++) {
        buffer_add(&text, i ? "\n" : "");
        add_notice(&text, json_object_array_get_idx(items, i));
    }
    add_json(out, JSON_PACK({"text", json_str(buffer_text(&text))}));
}
