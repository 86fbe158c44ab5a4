/* Streams a sandbox's evidence. The credds write every line, and this only carries their state from
 * one call to the next; see credd's evidence.h. */
#include "services/api/control/native/evidence.h"

#include "services/api/control/access/redaction.h"
#include "services/api/control/cluster/records.h"
#include "services/api/control/common/node.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/respond.h"
#include "services/api/store/audit.h"

/* So many texts are remembered as written. One that has been forgotten is only written again. */
#define REMEMBERED_MAX 4096
/* Of one project at once, through this host. */
#define EXPORTS_MAX 4

typedef struct Export {
    Request *request;
    json_object *state;
    json_object *written; /* the digests of commands, as names */
    json_object *missing; /* the hosts that did not answer */
} Export;

static void export_done(Export *export) {
    json_object_put(export->state);
    json_object_put(export->written);
    json_object_put(export->missing);
}

/* Most pages of a long chain have no line, so a failed write alone would not end the scan. */
static int write_lines(Export *export, json_object *answer, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    json_object_put(export->state);
    export->state = json_object_get(json_member(answer, "state"));
    JSON_FOREACH(line, json_member(answer, "lines")) {
        buffer_printf(&text, "%s\n", json_text(line));
    }
    if (export->request->revoked_at || stream_abandoned(&export->request->stream) ||
        (text.size > 0 && stream_write(&export->request->stream, text.data, text.size) < 0))
        return ERROR_SET(error, ERR_BAD_REQUEST, "the client has gone");
    return 0;
}

/* Takes the parameters. */
static int continue_here(Export *export, const char *method, json_object *params, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    json_object_object_add(params, "state", json_object_get(export->state));
    return daemon_call(CREDD, method, params, NULL, &answer, error) < 0
               ? -EIO
               : write_lines(export, answer.result, error);
}

/* Takes credd's ticket for each digest that a page has. A text that has been altered is left out.
 */
static int write_texts(Export *export, json_object *tickets, Error *error) {
    const Caller *caller = &export->request->caller;
    AUTO_JSON json_object *texts = NULL;
    char actual[VALUE_DIGEST_SIZE];

    if (!json_object_is_type(tickets, json_type_object) || json_object_object_length(tickets) == 0)
        return 0;
    if (db_command_texts_find(caller->project.id, tickets, &texts, error) < 0)
        return -EIO;
    if (json_object_object_length(export->written) > REMEMBERED_MAX) {
        json_object_put(export->written);
        export->written = json_empty();
    }
    json_object_object_foreach (tickets, digest, ticket) {
        const char *text = json_string(texts, digest);
        if (json_member(export->written, digest) ||
            !streq(digest, value_digest(caller, text, actual)))
            continue;
        json_object_object_add(export->written, digest, json_boolean(true));
        if (continue_here(export, "evidence.text",
                          JSON_PACK({"text", json_str(text)}, {"ticket", json_object_get(ticket)},
                                    {"digest_key", json_str(caller->digest_key)}),
                          error) < 0)
            return -EIO;
    }
    return 0;
}

/* Another host that does not answer is named in the file, unless its part has begun. */
static int write_host(Export *export, const char *name, Error *error) {
    for (bool begun = false, more = true; more; begun = true) {
        AUTO_JSON json_object *page = NULL;

        int r = evidence_read_host(name, export->state, !begun, &page, error);
        if (r < 0 && !begun && !node_is_this(name)) {
            json_object_array_add(export->missing, json_str(name));
            return 0;
        }
        if (r < 0 || write_lines(export, page, error) < 0 ||
            write_texts(export, json_member(page, "tickets"), error) < 0)
            return -EIO;
        more = json_flag(page, "more");
    }
    return 0;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(json_object_get_string(*(json_object *const *)a),
                  json_object_get_string(*(json_object *const *)b));
}

/* In the order that credd insists on. A host that is in no cluster has the name "". */
static json_object *host_names(void) {
    json_object *names = json_array_of(json_str(node_name()));

    for (size_t i = 0; in_cluster() && i < nodes_all()->count; i++)
        if (!node_is_this(nodes_all()->items[i].name))
            json_object_array_add(names, json_str(nodes_all()->items[i].name));
    json_object_array_sort(names, compare_names);
    return names;
}

static int check_visible(Request *request, const char *id, Error *error) {
    int64_t visible = 0;
    int64_t actual = 0;

    if (id_check(id, error) < 0 || request_project_of(request, id, &visible, error) < 0 ||
        db_sandbox_owner(id, &actual, error) < 0)
        return -EINVAL;
    return actual == visible
               ? 0
               : ERROR_SET(error, ERR_NOT_FOUND,
                           "there is no sandbox \"%s\", and no record of one is left", id);
}

int route_evidence_export(Request *request, Error *error) {
    AUTO_SLOT Slot slot = {0};
    CLEANUP(export_done) Export export = {request, NULL, json_empty(), json_array()};
    AUTO_JSON json_object *hosts = host_names();
    const Caller *caller = &request->caller;
    AUTO_ANSWER Answer header = {0};

    if (check_visible(request, request->ids[0], error) < 0 ||
        slot_take(&slot, caller->project.id, "exports of evidence", EXPORTS_MAX, error) < 0 ||
        daemon_call(CREDD, "evidence.begin",
                    JSON_PACK({"scope", project_scope(&caller->project, request->ids[0])},
                              {"values", json_boolean(caller->reads_values)}),
                    NULL, &header, error) < 0)
        return -EIO;
    respond_stream(request, 200, "application/jsonl", UNKNOWN_LENGTH);
    if (write_lines(&export, header.result, error) < 0)
        return -EIO;
    JSON_FOREACH(host, hosts) {
        if (write_host(&export, json_object_get_string(host), error) < 0)
            return -EIO;
    }
    return continue_here(&export, "evidence.sign",
                         JSON_PACK({"missing", json_object_get(export.missing)}), error);
}

int route_evidence_keys(Request *request, Error *error) {
    AUTO_ANSWER Answer answer = {0};

    int r = daemon_call(CREDD, "evidence.keys", NULL, NULL, &answer, error);
    return r < 0 ? r : respond_json(request, 200, TAKE(answer.result));
}
