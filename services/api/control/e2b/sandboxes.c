/* Creates, describes, lists and forks sandboxes for E2B's API. It has no failed sandboxes, so one
 * of those is shown as paused without its memory. */
#include "services/api/control/common/labels.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/idempotency.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/repeats.h"
#include "services/api/control/sandbox/listing.h"
#include "services/api/control/templates/recipes.h"
#include "services/api/wire/environment.h"
#include "services/common/clock.h"
#include "services/common/http.h"
#include "services/common/secret.h"

#define NO_END "9999-12-31T00:00:00.000Z"

static bool is_v2(const Request *request) {
    return !strstr(request->method->name, ".v1");
}

int e2b_check(const Sandbox *sandbox, Error *error) {
    if (sandbox->state == STATE_CREATING || sandbox->state == STATE_DELETING)
        return ERROR_SET(error, ERR_NOT_FOUND, "the sandbox %s was not found: it is %s %.500s",
                         sandbox->machine.id, state_name(sandbox->state), sandbox->row.reason);
    return 0;
}

/* Descriptions */

static json_object *identify(const Caller *caller, const SandboxRow *row) {
    json_object *facts = row->e2b;
    const char *template = facts ? json_string(facts, "template") : row->template;

    return JSON_PACK({"sandboxID", envd_id(caller, row)}, {"templateID", json_str(template)},
                     {"alias", json_str(template)}, {"clientID", json_str("bulkhead")},
                     {"envdVersion", json_str(ENVD_VERSION)}, {"cpuCount", json_int(row->cpus)},
                     {"memoryMB", json_int(row->memory_mib)});
}

/* Takes the description. "domain" is left out, so that the client's E2B_DOMAIN holds. */
static int respond_with_tokens(Request *request, int status, const Sandbox *sandbox,
                               json_object *description, Error *error) {
    AUTO_JSON json_object *owned = description;

    int r = envd_add_tokens(&request->caller, &sandbox->row, description, error);
    if (r >= 0)
        respond_json(request, status, TAKE(owned));
    return r;
}

int e2b_respond_connected(Request *request, int status, const Sandbox *sandbox, Error *error) {
    return respond_with_tokens(request, status, sandbox, identify(&request->caller, &sandbox->row),
                               error);
}

/* A sandbox's own copies are no volumes to E2B, since what it writes there ends with it. */
static json_object *describe_volumes(json_object *mounts) {
    json_object *volumes = mounts_describe(mounts);

    for (size_t i = json_length(volumes); i-- > 0;)
        if (json_member(json_object_array_get_idx(volumes, i), "copy"))
            json_object_array_del_idx(volumes, i, 1);
    return volumes;
}

static json_object *describe(const Caller *caller, const SandboxRow *row) {
    json_object *description = identify(caller, row);
    State state = STATE_RUNNING;

    state_parse(row->state, &state);
    AUTO_JSON json_object *more = JSON_PACK(
        {"state", json_str(state_is_stopped(state) ? "paused" : "running")},
        {"startedAt", json_str(row->created_at)},
        {"endAt", json_str(*row->expires_at ? row->expires_at : NO_END)},
        {"diskSizeMB", json_int(row->disk_mib)}, {"metadata", json_object_get(row->labels)},
        {"volumeMounts", describe_volumes(row->mounts)});
    json_merge(description, more);
    /* The newest SDKs require both, even as null. */
    json_object_object_add(description, "pausedRetentionSeconds",
                           json_object_get(json_member(row->e2b, "retention")));
    json_object_object_add(description, "expiresAt",
                           json_str(*row->retained_until ? row->retained_until : NULL));
    return description;
}

int e2b_info(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;

    if (e2b_check(sandbox, error) < 0)
        return -ENOENT;
    const SandboxRow *row = &sandbox->row;
    AUTO_JSON json_object *description = describe(&request->caller, row);
    bool kills = streq(row->lifetime_action, "delete");

    JSON_COPY(description, row->e2b, "network", "allowInternetAccess");
    json_object_object_add(description, "lifecycle",
                           JSON_PACK({"onTimeout", json_str(kills ? "kill" : "pause")},
                                     {"autoResume", json_boolean(row->auto_wake)}));
    if (!envd_may_use(&request->caller, row) || !row->e2b)
        return respond_json(request, 200, TAKE(description));
    if (action_begin(request, "sandbox.token", error) < 0)
        return -EBUSY;
    return respond_with_tokens(request, 200, sandbox, TAKE(description), error);
}

/* Listing */

/* The pairs were percent-encoded, and then encoded as a form. */
static int parse_metadata(const char *text, json_object *labels, Error *error) {
    AUTO_FREE char *copy = must(strdup(text));

    for (char *rest = copy, *pair; (pair = strsep(&rest, "&")) && *pair;) {
        const char *key = strsep(&pair, "=");
        AUTO_FREE char *name_once = http_decode(key, strlen(key), true);
        AUTO_FREE char *value_once = pair ? http_decode(pair, strlen(pair), true) : NULL;
        AUTO_FREE char *name = name_once ? http_decode(name_once, strlen(name_once), false) : NULL;
        AUTO_FREE char *value =
            value_once ? http_decode(value_once, strlen(value_once), false) : NULL;
        if (!name || !value)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "\"metadata\" is not encoded NAME=VALUE pairs");
        json_object_object_add(labels, name, json_str(value));
    }
    return labels_check(labels, error);
}

static int parse_states(const char *text, const char **ret, Error *error) {
    bool both = streq(text, "running,paused") || streq(text, "paused,running");

    if (!both && !streq(text, "running") && !streq(text, "paused"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"state\" may have running and paused");
    *ret = both                    ? "{running,rebooting,paused,suspended,failed}"
           : streq(text, "paused") ? "{paused,suspended,failed}"
                                   : "{running,rebooting}";
    return 0;
}

void e2b_continue_at(Request *request, const char *cursor) {
    if (cursor && *cursor)
        fields_add(&request->stream.outgoing, "X-Next-Token", cursor);
}

int e2b_list(Request *request, Error *error) {
    AUTO_JSON json_object *labels = json_empty();
    Listing listing = {request->caller.project.id, is_v2(request) ? NULL : "1000", .labels = labels,
                       .viewer = request->caller.user};
    const char *state = is_v2(request) ? "running,paused" : "running";
    AUTO_ROW SandboxRows rows = {0};
    AUTO_FREE char *next = NULL;
    const char *metadata = "";
    const char *order = "desc";
    char after[TIME_TEXT_SIZE];
    uint64_t time = 0;

    if (QUERY_UNPACK(request, error, FIELD_STRING("state", &state, OPTIONAL, 1, 64),
                     FIELD_STRING("metadata", &metadata, OPTIONAL, 0, 16 * KIB),
                     FIELD_STRING("template", &listing.template, OPTIONAL, 1, 256),
                     FIELD_STRING("startedAfter", &listing.created_after, OPTIONAL, 1, 64),
                     FIELD_STRING("order", &order, OPTIONAL, 1, 8),
                     FIELD_STRING("limit", &listing.limit, OPTIONAL, 1, 20),
                     FIELD_STRING("nextToken", &listing.cursor, OPTIONAL, 1, 64)) < 0 ||
        parse_states(state, &listing.states, error) < 0 ||
        parse_metadata(metadata, labels, error) < 0 ||
        (listing.created_after && time_parse_exactly(listing.created_after, &time, error) < 0))
        return -EINVAL;
    if (!streq(order, "asc") && !streq(order, "desc"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"order\" must be asc or desc");
    listing.newest_first = streq(order, "desc");
    listing.created_after = time ? time_format(time, after) : NULL;
    if (sandboxes_list(&listing, &rows, &next, error) < 0)
        return -EINVAL;

    AUTO_JSON json_object *page = json_array();
    bool has_long_ids = false;
    for (size_t i = 0; i < rows.count; i++) {
        json_object *entry = describe(&request->caller, &rows.items[i]);
        has_long_ids |= long_id_token(json_string(entry, "sandboxID")) != NULL;
        json_object_array_add(page, entry);
    }
    if (has_long_ids && action_begin(request, "sandbox.token", error) < 0)
        return -EBUSY;
    e2b_continue_at(request, next);
    return respond_json(request, 200, TAKE(page));
}

/* Creating */

typedef struct CreateOptions {
    SandboxOptions options;
    const char *template;
    json_object *network, *tokens;
    int64_t timeout, retention;
    bool pauses, keeps_memory, resumes, internet;
} CreateOptions;

static int parse_iam(json_object *iam, json_object **ret, Error *error) {
    if (JSON_UNPACK(iam, error, FIELD_OBJECT("tokens", ret, OPTIONAL, 0, SECRETS_ATTACHED_MAX)) < 0)
        return -EINVAL;
    if (!*ret)
        return 0;
    json_object_object_foreach (*ret, name, token) {
        const char *text = NULL;
        if (strlen(name) > 128 || !streq(json_string(token, "tokenType"), "JWT-SVID"))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "each token in \"iam\" must have a name of up to 128 bytes, and the "
                             "\"tokenType\" JWT-SVID");
        if (JSON_UNPACK(token, error, FIELD_STRING("audience", &text, REQUIRED, 1, 512),
                        FIELD_STRING("tokenType", &text, REQUIRED, 1, 64)) < 0)
            return -EINVAL;
    }
    return 0;
}

static int parse_create(json_object *body, CreateOptions *wanted, Error *error) {
    SandboxOptions *options = &wanted->options;
    json_object *resume = NULL;
    json_object *iam = NULL;

    if (json_member(body, "mcp"))
        return UNSUPPORTED(error, "the option \"mcp\"");
    /* Every sandbox is "secure", and "mcp" is known only as null. */
    if (JSON_UNPACK(body, error, FIELD_STRING("templateID", &wanted->template, REQUIRED, 1, 256),
                    FIELD_TIMEOUT(&wanted->timeout, OPTIONAL), FIELD_RETENTION(&wanted->retention),
                    FIELD_INTEGER("cpuCount", &options->cpus, OPTIONAL, 1, CPUS_MAX),
                    FIELD_INTEGER("memoryMB", &options->memory_mib, OPTIONAL, MEMORY_MIB_MIN,
                                  MEMORY_MIB_MAX),
                    FIELD_LABELS("metadata", &options->labels),
                    FIELD_OBJECT("envVars", &options->env, OPTIONAL, 0, 1024),
                    FIELD_BOOLEAN("autoPause", &wanted->pauses, OPTIONAL),
                    FIELD_BOOLEAN("autoPauseMemory", &wanted->keeps_memory, OPTIONAL),
                    FIELD_OBJECT("autoResume", &resume, OPTIONAL, 0, 8),
                    FIELD_BOOLEAN("allow_internet_access", &wanted->internet, OPTIONAL),
                    FIELD_OBJECT("network", &wanted->network, OPTIONAL, 0, 16),
                    FIELD_MOUNTS("volumeMounts", &options->volumes),
                    FIELD_BOOLEAN("secure", &(bool){false}, OPTIONAL),
                    FIELD_OBJECT("mcp", &(json_object *){NULL}, OPTIONAL, 0, 0),
                    FIELD_OBJECT("iam", &iam, OPTIONAL, 0, 8)) < 0 ||
        (iam && parse_iam(iam, &wanted->tokens, error) < 0) ||
        (resume &&
         JSON_UNPACK(resume, error, FIELD_BOOLEAN("enabled", &wanted->resumes, OPTIONAL)) < 0) ||
        environment_check(options->env, error) < 0 || labels_check(options->labels, error) < 0)
        return -EINVAL;
    /* The JavaScript SDK sends an empty list where Python's sends none. */
    if (json_length(options->volumes) == 0)
        options->volumes = NULL;
    return wanted->keeps_memory || (wanted->pauses && !wanted->resumes)
               ? 0
               : ERROR_SET(
                     error, ERR_INVALID_ARGUMENT,
                     "\"autoPauseMemory\": false needs \"autoPause\", and excludes \"autoResume\"");
}

/* A snapshot's id is used like a template's. */
static int choose_origin(Request *request, const char *name, json_object *defaults,
                         SandboxOptions *options, Error *error) {
    AUTO_SNAPSHOT Snapshot snapshot = {0};

    if (!streq(name, "base") && request_snapshot(request, name, NEED_SEE, &snapshot, error) >= 0) {
        options->snapshot = name;
        return 0;
    }
    if (!streq(name, "base") && !error_is(error, ERR_SNAPSHOT_NOT_FOUND))
        return -EIO;
    options->template = name;
    options->find_template = template_provide_soon;
    /* Any other has a size of its own. */
    if (!streq(name, "base"))
        return 0;
    options->cpus = options->cpus ? options->cpus : json_integer(defaults, "cpus");
    options->memory_mib =
        options->memory_mib ? options->memory_mib : json_integer(defaults, "memory_mib");
    options->disk_mib = json_integer(defaults, "disk_mib");
    return 0;
}

static bool is_false(json_object *object, const char *name) {
    return json_member(object, name) && !json_flag(object, name);
}

static json_object *columns_for(const CreateOptions *wanted, json_object *defaults,
                                const Egress *egress) {
    /* A true is narrowed and not refused, since older SDKs send it with any network option. */
    bool closed =
        is_false(defaults, "public_ports") || is_false(wanted->network, "allowPublicTraffic");

    if (closed && json_member(egress->shown, "allowPublicTraffic"))
        json_object_object_add(egress->shown, "allowPublicTraffic", json_boolean(false));
    AUTO_JSON json_object *facts = JSON_PACK(
        {"template", json_str(wanted->template)}, {"public", json_boolean(!closed)},
        {"mask", json_object_get(json_member(wanted->network, "maskRequestHost"))},
        {"allowInternetAccess", json_boolean(wanted->internet)},
        {"drops_memory", wanted->keeps_memory ? NULL : json_boolean(true)},
        {"retention", wanted->retention ? json_int(wanted->retention) : NULL},
        {"rules_pending", json_length(egress->headers) ? json_boolean(true) : NULL},
        {"iam", json_object_get(wanted->tokens)}, {"network", json_object_get(egress->shown)});
    return CHANGES(SET(e2b, facts), SET(expires_at, IN_SECONDS(wanted->timeout)),
                   SET(idle_timeout_ms, 0), SET(egress_origin, egress->origin),
                   SET(lifetime_action, wanted->pauses ? "suspend" : "delete"),
                   SET(auto_wake, wanted->resumes),
                   SET(wake_lifetime_ms,
                       1000 * (wanted->timeout > V2_TIMEOUT_S ? wanted->timeout : V2_TIMEOUT_S)));
}

int e2b_create(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    CreateOptions wanted = {{project->id},
                            .timeout = is_v2(request) ? V2_TIMEOUT_S : V1_TIMEOUT_S,
                            .keeps_memory = true,
                            .internet = true};
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *defaults = NULL;
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_EGRESS Egress egress = {0};

    if (request_json(request, &body, error) < 0 || parse_create(body, &wanted, error) < 0)
        return -EINVAL;
    egress.tokens = wanted.tokens;
    if (db_project_e2b_defaults(project->id, &defaults, error) < 0 ||
        e2b_network_parse(&request->caller, defaults, wanted.network, wanted.internet, NULL,
                          &egress, error) < 0)
        return -EINVAL;

    json_object *aliases = json_member(defaults, "aliases");
    AUTO_FREE char *bare = e2b_bare_name(wanted.template);
    json_object *alias =
        json_member(aliases, json_member(aliases, wanted.template) ? wanted.template : bare);
    AUTO_JSON json_object *columns = wanted.options.columns =
        columns_for(&wanted, defaults, &egress);
    AUTO_FREE char *whole = must(strdup(json_text(body)));
    uint64_t began = loop_now();
    wanted.options.egress = egress.policy;
    wanted.options.secrets = egress.secrets;
    if (choose_origin(request, alias ? json_object_get_string(alias) : bare, defaults,
                      &wanted.options, error) < 0)
        return -EINVAL;
    int repeated = sandbox_create_for(request, whole, &wanted.options, &sandbox, error);
    if (repeated < 0)
        return repeated;
    action_about(request, sandbox);

    /* The timeout counts from when the sandbox is ready, however long its base took to boot. */
    bool was_slow = loop_now() - began >= SEC;
    /* A repeated request only finishes what the first left undone: the sandbox may be in use. */
    if ((!repeated && was_slow &&
         sandbox_update(sandbox, CHANGES(SET(expires_at, IN_SECONDS(wanted.timeout))), error) <
             0) ||
        (json_member(sandbox->row.e2b, "rules_pending") &&
         e2b_network_apply(&request->caller, sandbox, &egress, error) < 0)) {
        if (!repeated)
            sandbox_discard(sandbox);
        return -EINVAL;
    }
    return e2b_respond_connected(request, 201, sandbox, error);
}

/* A sandbox of the native API keeps its ports closed. */
json_object *e2b_facts(const Sandbox *sandbox) {
    json_object *facts = sandbox->row.e2b;

    return facts ? json_object_get(facts)
                 : JSON_PACK({"template", json_str(sandbox->row.template)});
}

static int fork_anew(const Repeat *repeat, int64_t timeout, int64_t count, SandboxRows *ret,
                     Error *error) {
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    if (request_sandbox(repeat->request, repeat->request->ids[0], NEED_USE, &sandbox, error) < 0 ||
        e2b_check(sandbox, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *facts = e2b_facts(sandbox);
    AUTO_JSON json_object *columns = CHANGES(SET(expires_at, IN_SECONDS(timeout)), SET(e2b, facts));
    return repeat_fork(repeat, sandbox, (size_t)count, columns, ret, error);
}

int e2b_fork(Request *request, Error *error) {
    AUTO_REPEAT Repeat repeat = {request};
    AUTO_ROW SandboxRows forks = {0};
    AUTO_JSON json_object *body = NULL;
    int64_t timeout = V2_TIMEOUT_S;
    int64_t count = 1;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_TIMEOUT(&timeout, OPTIONAL),
                    FIELD_INTEGER("count", &count, OPTIONAL, 1, FORKS_MAX)) < 0 ||
        repeat_begin(&repeat, json_text(body), error) < 0 ||
        repeat_find_forks(&repeat, &forks, error) < 0 ||
        (!forks.json && fork_anew(&repeat, timeout, count, &forks, error) < 0))
        return -EINVAL;

    AUTO_JSON json_object *results = json_array();
    for (size_t i = 0; i < forks.count; i++) {
        const SandboxRow *row = &forks.items[i];
        json_object *description = identify(&request->caller, row);
        json_object_array_add(results, JSON_PACK({"sandbox", description}));
        if (envd_add_tokens(&request->caller, row, description, error) < 0)
            return -EIO;
    }
    return respond_json(request, 201, TAKE(results));
}
