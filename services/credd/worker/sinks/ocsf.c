/* Records as events of the Open Cybersecurity Schema Framework. Each keeps the whole of its record
 * under "unmapped". */
#include "services/common/hosts.h"
#include "services/credd/worker/sinks/formats.h"

#define OCSF_VERSION "1.3.0"
#define DEVICE_VIRTUAL 6
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* A class's thousands are its category. */
enum {
    CLASS_PROCESS = 1007,
    CLASS_FINDING = 2004,
    CLASS_AUTHENTICATION = 3002,
    CLASS_NETWORK = 4001,
    CLASS_DNS = 4003,
    CLASS_API = 6003,
};

enum {
    ACTIVITY_OTHER = 99
};

static json_object *member(json_object *object, const char *name) {
    return json_object_get(json_member(object, name));
}

/* Takes the members. */
static json_object *event_of(int class, int activity, json_object *members) {
    AUTO_JSON json_object *owned = members;
    json_object *event =
        JSON_PACK({"category_uid", json_int(class / 1000)}, {"class_uid", json_int(class)},
                  {"activity_id", json_int(activity)},
                  {"type_uid", json_int(INT64_C(100) * class + activity)});

    json_merge(event, members);
    return event;
}

/* Who and where */

/* A guest may ask for names that the schema's pattern refuses. */
static bool is_hostname(const char *text) {
    for (size_t length; (length = strspn(text, LETTERS_AND_DIGITS "-")) > 0; text += length + 1) {
        if (*text == '-' || text[length - 1] == '-')
            return false;
        if (text[length] != '.')
            return !text[length];
    }
    return false;
}

static json_object *address_if_any(const char *text) {
    return strlen(text) <= 40 && address_parse(text, &(Address){0}) ? json_str(text) : NULL;
}

static json_object *source_of(json_object *record, bool is_client) {
    json_object *address = is_client ? address_if_any(json_string(record, "address")) : NULL;

    return address ? JSON_PACK({"ip", address})
           : !is_client && json_member(record, "sandbox")
               ? JSON_PACK({"instance_uid", member(record, "sandbox")})
               : JSON_PACK({"svc_name", json_str("bulkhead")});
}

static json_object *destination_of(json_object *record) {
    const char *host = json_string(record, "host");
    json_object *literal = address_if_any(host);
    const char *field = !literal && is_hostname(host) ? "hostname" : "name";

    return JSON_PACK({field, json_str(*host ? host : "unknown")},
                     {"ip", literal ? literal : address_if_any(json_string(record, "address"))},
                     {"port", member(record, "port")});
}

static json_object *user_of(json_object *record) {
    return json_member(record, "user") || json_member(record, "key")
               ? JSON_PACK({"name", member(record, "user")}, {"uid", member(record, "key")})
               : NULL;
}

static json_object *actor_of(json_object *record) {
    json_object *user = user_of(record);

    return user ? JSON_PACK({"user", user}) : JSON_PACK({"app_name", json_str("bulkhead")});
}

static json_object *resources_of(json_object *record) {
    static const char *const types[] = {"sandbox", "snapshot", "secret"};
    AUTO_JSON json_object *resources = json_array();

    for (size_t i = 0; i < COUNT(types); i++)
        if (json_member(record, types[i]))
            json_object_array_add(resources, JSON_PACK({"type", json_str(types[i])},
                                                       {"uid", member(record, types[i])}));
    return json_length(resources) > 0 ? TAKE(resources) : NULL;
}

/* The classes */

/* A request is no HTTP Activity, which must have the response: its record is made before it is
 * sent.
 */
static json_object *of_egress(json_object *record) {
    enum {
        OPEN = 1,
        QUERY = 1,
        REFUSE = 5,
        TRAFFIC = 6
    };
    const char *kind = json_string(record, "kind");
    bool allowed = json_object_get_boolean(json_member(record, "allowed"));
    json_object *members = JSON_PACK({"src_endpoint", source_of(record, false)},
                                     {"action_id", json_int(allowed ? 1 : 2)},
                                     {"disposition_id", json_int(allowed ? 1 : 2)});

    if (streq(kind, "lookup") && is_hostname(json_string(record, "host"))) {
        json_object_object_add(members, "query", JSON_PACK({"hostname", member(record, "host")}));
        return event_of(CLASS_DNS, QUERY, members);
    }
    json_object_object_add(members, "dst_endpoint", destination_of(record));
    if (json_member(record, "path"))
        json_object_object_add(
            members, "url",
            JSON_PACK({"scheme", member(record, "scheme")}, {"path", member(record, "path")}));
    return event_of(CLASS_NETWORK,
                    !allowed                 ? REFUSE
                    : streq(kind, "request") ? TRAFFIC
                                             : OPEN,
                    members);
}

static json_object *of_command(json_object *record, bool begins) {
    json_object *details = json_member(record, "details");

    return event_of(CLASS_PROCESS, begins ? 1 : 2,
                    JSON_PACK({"actor", actor_of(record)},
                              {"device", JSON_PACK({"type_id", json_int(DEVICE_VIRTUAL)},
                                                   {"uid", member(record, "sandbox")})},
                              {"process", JSON_PACK({"pid", member(details, "pid")},
                                                    {"name", member(details, "program")})},
                              {"exit_code", member(details, "exit_code")}));
}

static json_object *of_login(json_object *record, bool begins) {
    json_object *user = user_of(record);

    return event_of(CLASS_AUTHENTICATION, begins ? 1 : 2,
                    JSON_PACK({"user", user ? user : JSON_PACK({"name", json_str("unknown")})},
                              {"service", JSON_PACK({"name", json_str("bulkhead")})},
                              {"src_endpoint", source_of(record, true)}));
}

static json_object *of_trip(json_object *item, json_object *record) {
    json_object *finding = JSON_PACK({"uid", member(item, "id")},
                                     {"title", json_str("A sandbox has set off a tripwire")},
                                     {"desc", member(record, "reason")});

    return event_of(CLASS_FINDING, 1,
                    JSON_PACK({"finding_info", finding}, {"resources", resources_of(record)}));
}

static int api_activity(const char *name) {
    /* By their numbers: to create, read, update and delete. */
    static const char *const verbs[] = {" create created fork add import ", " read export ",
                                        " set write update ", " delete deleted remove revoke "};
    AUTO_FREE char *verb = text_format(" %s ", strrchr(name, '.') ? strrchr(name, '.') + 1 : name);

    for (size_t i = 0; i < COUNT(verbs); i++)
        if (strstr(verbs[i], verb))
            return (int)i + 1;
    return ACTIVITY_OTHER;
}

static json_object *of_call(json_object *record, const char *name, bool is_action) {
    int activity = api_activity(name);

    return event_of(
        CLASS_API, activity,
        JSON_PACK({"activity_name", json_str(activity == ACTIVITY_OTHER ? name : NULL)},
                  {"actor", actor_of(record)}, {"api", JSON_PACK({"operation", json_str(name)})},
                  {"src_endpoint", source_of(record, is_action)},
                  {"dst_endpoint", json_member(record, "host") ? destination_of(record) : NULL},
                  {"resources", resources_of(record)}));
}

static json_object *classify(json_object *item, const char *name) {
    json_object *record = json_member(item, "record");
    const char *kind = json_string(item, "kind");

    if (streq(kind, "egress"))
        return of_egress(record);
    if (item_gravity(item) == GRAVITY_ALARM)
        return of_trip(item, record);
    if (streq(name, "login") || streq(name, "logout"))
        return of_login(record, streq(name, "login"));
    if ((streq(name, "command") || streq(name, "command.exit")) && json_member(record, "sandbox") &&
        json_member(json_member(record, "details"), "pid"))
        return of_command(record, streq(name, "command"));
    return of_call(record, name, streq(kind, "action"));
}

/* What all have */

static json_object *metadata_of(json_object *item, const char *name, bool is_control) {
    AUTO_FREE char *tenant =
        text_format("%s/%s", json_string(item, "organisation"), json_string(item, "project"));
    json_object *profiles = is_control ? json_array() : NULL;

    if (profiles)
        json_object_array_add(profiles, json_str("security_control"));
    return JSON_PACK({"version", json_str(OCSF_VERSION)}, {"uid", member(item, "id")},
                     {"product", JSON_PACK({"name", json_str("Bulkhead")},
                                           {"vendor_name", json_str("Bulkhead")})},
                     {"tenant_uid", json_str(tenant)}, {"log_name", member(item, "kind")},
                     {"event_code", json_str(name)}, {"profiles", profiles});
}

json_object *item_as_ocsf(json_object *item) {
    /* Informational, low and high. */
    static const int severities[] = {1, 2, 4};
    json_object *record = json_member(item, "record");
    const char *result = json_string(record, "result");
    AUTO_FREE char *name = item_name(item);
    json_object *event = classify(item, name);
    bool failed = streq(result, "refused") || streq(result, "failed");

    AUTO_JSON json_object *rest =
        JSON_PACK({"time", json_int((int64_t)(item_time(item) / MSEC))},
                  {"severity_id", json_int(severities[item_gravity(item)])},
                  {"status_id", *result ? json_int(failed                ? 2
                                                   : streq(result, "ok") ? 1
                                                                         : 0)
                                        : NULL},
                  {"status_detail", member(record, "reason")}, {"count", member(record, "count")},
                  {"metadata", metadata_of(item, name, json_member(event, "action_id"))},
                  {"unmapped", json_object_get(record)});
    json_merge(event, rest);
    return event;
}
