/* Creates, lists, shows and deletes sandboxes for the native API. */
#include "services/api/control/common/attachments.h"
#include "services/api/control/common/labels.h"
#include "services/api/control/lifecycle/timers.h"
#include "services/api/control/lifecycle/versions.h"
#include "services/api/control/lifecycle/volumes.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/idempotency.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/sandbox/listing.h"
#include "services/api/control/templates/recipes.h"
#include "services/api/wire/environment.h"
#include "services/common/egress/ruleset.h"

int route_sandbox_create(Request *request, Error *error) {
    SandboxOptions options = {.project_id = request->caller.project.id};
    AUTO_JSON json_object *columns = NULL;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *secrets = NULL;
    AUTO_SANDBOX Sandbox *sandbox = NULL;

    if (request_json(request, &body, error) < 0)
        return -EINVAL;
    AUTO_FREE char *whole = must(strdup(json_text(body)));
    if (timers_take_columns(body, &columns, error) < 0 ||
        JSON_UNPACK(
            body, error,
            FIELD_STRING("template", &options.template, OPTIONAL, 1, REFERENCE_LENGTH_MAX),
            FIELD_MOUNTS("volumes", &options.volumes), FIELD_NAME(&options.name),
            FIELD_STRING("snapshot", &options.snapshot, OPTIONAL, 1, NAME_LENGTH_MAX),
            FIELD_BOOLEAN("boot", &options.boots, OPTIONAL),
            FIELD_SIZES(&options.cpus, &options.memory_mib, &options.disk_mib),
            FIELD_ENV(&options.env), FIELD_LABELS("labels", &options.labels),
            FIELD_OBJECT("egress", &options.egress, OPTIONAL, 0, 16),
            FIELD_SECRETS(&options.secrets),
            FIELD_INTEGER("secret_rate_per_minute", &options.secret_rate, OPTIONAL, 1, 60000000),
            FIELDS_TIMERS) < 0 ||
        environment_check(options.env, error) < 0 || labels_check(options.labels, error) < 0 ||
        (options.egress && policy_normalize(options.egress, &policy, error) < 0) ||
        attachments_parse(options.secrets, &secrets, error) < 0)
        return -EINVAL;
    if (options.snapshot ? options.template != NULL : options.boots)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "a sandbox starts from a \"template\" or from a \"snapshot\", and only "
                         "the latter takes \"boot\"");
    options.columns = columns;
    options.egress = policy;
    options.secrets = secrets;
    options.find_template = template_provide;
    if (sandbox_create_for(request, whole, &options, &sandbox, error) < 0)
        return -EINVAL;

    action_about(request, sandbox);
    return respond_json(request, 201, sandbox_describe(&sandbox->row));
}

int route_sandbox_list(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    Listing listing = {caller->project.id, .viewer = caller->user,
                       .oversees = caller->rights.oversees};
    AUTO_JSON json_object *query = NULL;
    AUTO_ROW SandboxRows rows = {0};
    AUTO_FREE char *states = NULL;
    AUTO_FREE char *next = NULL;
    const char *state = NULL;
    const char *flag = NULL;
    const char *newest = NULL;
    bool mine = false;

    if (request_query(request, &query, error) < 0)
        return -EINVAL;
    AUTO_JSON json_object *labels = labels_from_query(query);
    if (json_member(query, "label"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "\"label\" must be NAME=VALUE");
    if (JSON_UNPACK(query, error, FIELD_STRING("limit", &listing.limit, OPTIONAL, 1, 20),
                    FIELD_STRING("cursor", &listing.cursor, OPTIONAL, 1, 64),
                    FIELD_STRING("match", &listing.match, OPTIONAL, 1, NAME_LENGTH_MAX),
                    FIELD_USER("owner", &listing.owner, OPTIONAL),
                    FIELD_STRING("mine", &flag, OPTIONAL, 0, 8),
                    FIELD_STRING("search", &listing.search, OPTIONAL, 1, 256),
                    FIELD_STRING("forked_from", &listing.forked_from, OPTIONAL, 1, 64),
                    FIELD_STRING("newest_first", &newest, OPTIONAL, 0, 8),
                    FIELD_STRING("state", &state, OPTIONAL, 1, 256), FIELD_TAKEN("label")) < 0 ||
        query_flag("newest_first", newest, &listing.newest_first, error) < 0 ||
        query_flag("mine", flag, &mine, error) < 0 || labels_check(labels, error) < 0 ||
        (state && listing_parse_states(state, &states, error) < 0))
        return -EINVAL;

    listing.owner = mine ? caller->user : listing.owner;
    listing.labels = labels;
    listing.states = states;
    int r = sandboxes_list(&listing, &rows, &next, error);
    if (r < 0)
        return r;

    json_object *sandboxes = json_array();
    for (size_t i = 0; i < rows.count; i++)
        json_object_array_add(sandboxes, sandbox_describe_to(request, &rows.items[i]));
    return respond_json(request, 200,
                        JSON_PACK({"sandboxes", sandboxes}, {"next_cursor", json_str(next)}));
}

int route_sandbox_get(Request *request, Error *error) {
    AUTO_JSON json_object *description = sandbox_describe_to(request, &request->sandbox->row);

    return entries_describe(description, error) < 0 ? -EIO
                                                    : respond_json(request, 200, TAKE(description));
}

int route_sandbox_delete(Request *request, Error *error) {
    return respond_done(request, sandbox_delete(request->sandbox, error));
}
