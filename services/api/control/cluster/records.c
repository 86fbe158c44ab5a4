/* Reads the audit records of all of a cluster's credds as one. */
#include "services/api/control/cluster/records.h"

#include "services/api/control/audit/facts.h"
#include "services/api/control/cluster/nodes.h"
#include "services/api/control/cluster/peers.h"
#include "services/api/control/common/daemons.h"

#define PATIENCE (20 * SEC)

typedef struct ClusterRead {
    const NodeRows *nodes;
    json_object *params;
    json_object *cursors; /* by the hosts' names, as is the next */
    json_object *pages;
    int64_t limit; /* for each */
    Error refusal;
} ClusterRead;

static int parse_cursors(const char *text, json_object *cursors, Error *error) {
    AUTO_FREE char *copy = must(strdup(text));

    /* One from before the host was in a cluster is that host's. */
    if (*text && !strchr(text, '~'))
        json_object_object_add(cursors, node_name(), json_str(text));
    for (char *rest = strchr(text, '~') ? copy : NULL, *name;
         (name = strsep(&rest, "~")) && *name;) {
        const char *cursor = strsep(&rest, "~");
        if (!cursor || name_check("node", name, error) < 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a page gave");
        json_object_object_add(cursors, name, json_str(cursor));
    }
    return 0;
}

int records_read_host(const char *name, json_object *params, json_object **ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    if (name && !node_is_this(name))
        return peer_order(name, "audit.read", params, PATIENCE, ret, error);
    int r = daemon_call(CREDD, "audit.read", params, NULL, &answer, error);
    if (r >= 0)
        *ret = TAKE(answer.result);
    return r;
}

static int read_evidence(json_object *params, Answer *ret, Error *error) {
    if (json_flag(params, "first") && facts_flush(error) < 0)
        return -EIO;
    return daemon_call(CREDD_EVIDENCE, "evidence.read",
                       JSON_PACK({"state", json_str(json_string(params, "state"))}), NULL, ret,
                       error);
}

/* A page waits in its project's turn, whichever host has asked for it. */
int evidence_read_here(json_object *params, json_object **ret, Error *error) {
    AUTO_ANSWER Answer answer = {0};
    int64_t owner = task_owner();

    task_set_owner(json_integer(params, "owner"));
    int r = read_evidence(params, &answer, error);
    task_set_owner(owner);
    if (r >= 0)
        *ret = TAKE(answer.result);
    return r;
}

int evidence_read_host(const char *name, json_object *state, bool first, json_object **ret,
                       Error *error) {
    AUTO_JSON json_object *params =
        JSON_PACK({"state", json_object_get(state)}, {"first", json_boolean(first)},
                  {"owner", json_int(task_owner())});

    return node_is_this(name)
               ? evidence_read_here(params, ret, error)
               : peer_order(name, "evidence.read", TAKE(params), PATIENCE, ret, error);
}

static void read_one(size_t index, void *userdata) {
    ClusterRead *reading = userdata;
    const char *name = reading->nodes->items[index].name;
    json_object *params = json_empty();
    json_object *page = NULL;
    Error error;

    JSON_COPY(params, reading->params, "scope", "actions", "since");
    json_object_object_add(params, "limit", json_int(reading->limit));
    json_object_object_add(params, "cursor", json_object_get(json_member(reading->cursors, name)));
    if (records_read_host(name, params, &page, &error) >= 0)
        json_object_object_add(reading->pages, name, page);
    else if (error_is(&error, ERR_INVALID_ARGUMENT))
        reading->refusal = error;
}

static int compare_times(const void *a, const void *b) {
    json_object *first = *(json_object *const *)a;
    json_object *second = *(json_object *const *)b;
    int order = strcmp(json_string(first, "time"), json_string(second, "time"));

    return order ? order
                 : (json_integer(first, "number") > json_integer(second, "number")) -
                       (json_integer(first, "number") < json_integer(second, "number"));
}

/* A page that does not fit within the limit is read again next time. */
static json_object *merge(ClusterRead *reading, size_t most) {
    json_object *records = json_array();
    json_object *missing = json_array();
    AUTO_BUFFER Buffer cursor = {0};
    bool more = false;

    for (size_t i = 0; i < reading->nodes->count; i++) {
        const char *name = reading->nodes->items[i].name;
        json_object *page = json_member(reading->pages, name);
        json_object *found = json_member(page, "records");
        size_t count = json_length(found);
        bool taken = page && json_length(records) + count <= most;

        for (size_t each = 0; taken && each < count; each++) {
            json_object_object_add(json_object_array_get_idx(found, each), "node", json_str(name));
            json_object_array_add(records, json_object_get(json_object_array_get_idx(found, each)));
        }
        if (!page)
            json_object_array_add(missing, json_str(name));
        more |= page && (!taken || json_flag(page, "more"));
        const char *next =
            taken ? json_string(page, "cursor") : json_string(reading->cursors, name);
        buffer_printf(&cursor, "%s~%s~", name, *next ? next : "0-0");
    }
    json_object_array_sort(records, compare_times);
    return JSON_PACK({"records", records}, {"cursor", json_str(buffer_text(&cursor))},
                     {"more", json_boolean(more)}, {"missing", missing});
}

int records_read(json_object *params, json_object **ret, Error *error) {
    AUTO_ROW NodeRows nodes = ROW_REF(*nodes_all());
    AUTO_JSON json_object *cursors = json_empty();
    AUTO_JSON json_object *pages = json_empty();
    int64_t count = (int64_t)nodes.count;
    int64_t limit = json_integer(params, "limit");
    ClusterRead reading = {&nodes, params, cursors, pages,
                           count > 0 && limit > count ? limit / count : 1};

    if (parse_cursors(json_string(params, "cursor"), cursors, error) < 0)
        return -EINVAL;
    task_each((size_t)count, 32, read_one, &reading);
    if (reading.refusal.code) {
        *error = reading.refusal;
        return -EINVAL;
    }
    *ret = merge(&reading, (size_t)limit);
    return 0;
}
