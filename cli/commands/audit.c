/* `bulkhead audit`: the records of egress, of secrets and of actions, merged by time. */
#include <inttypes.h>

#include "cli/base/admin.h"
#include "cli/base/output.h"
#include "cli/client/projects.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "services/common/clock.h"

#define FOLLOW_INTERVAL (300 * MSEC)
#define SOURCES 3

typedef struct Source {
    const char *name;
    json_object *page;
    size_t next;
    bool dry; /* it has nothing more for now */
} Source;

typedef struct Filter {
    const Arguments *arguments;
    char *until;
    const char *query;
    json_object *project; /* to name in each record, or NULL */
    bool has_seen;        /* any record, wanted or not */
} Filter;

static void filter_done(Filter *filter) {
    free(filter->until);
}

static bool is_denial(json_object *record) {
    const char *result = json_string(record, "result");

    return json_member(record, "kind") ? !json_object_get_boolean(json_member(record, "allowed"))
                                       : streq(result, "refused") || streq(result, "denied");
}

/* A record of attaching lists several secrets, and one of an action has the name among its details.
 */
static bool concerns_secret(json_object *record, const char *name) {
    AUTO_FREE char *listed = must(strdup(json_string(record, "secrets")));

    for (char *rest = listed, *each; (each = strsep(&rest, ", []\""));)
        if (streq(each, name))
            return true;
    return streq(json_string(record, "secret"), name) ||
           (after_prefix(json_string(record, "action"), "secret.") &&
            streq(json_string(json_member(record, "details"), "name"), name));
}

/* What the user has done, and what has happened in the user's sandboxes. */
static bool concerns_user(json_object *record, const char *name) {
    return streq(json_string(record, "user"), name) || streq(json_string(record, "owner"), name);
}

static bool is_wanted(const Filter *filter, json_object *record) {
    const char *const *values = filter->arguments->values;

    return (!values[OPTION_DENIED] || is_denial(record)) &&
           (!values[OPTION_BY_KEY] || streq(json_string(record, "key"), values[OPTION_BY_KEY])) &&
           (!values[OPTION_PERSON] || concerns_user(record, values[OPTION_PERSON])) &&
           (!values[OPTION_OF_SECRET] || concerns_secret(record, values[OPTION_OF_SECRET]));
}

static bool is_too_late(const Filter *filter, json_object *record) {
    uint64_t time = 0;
    uint64_t until = 0;

    return filter->until && time_parse_exactly(filter->until, &until, &(Error){0}) >= 0 &&
           time_parse_exactly(json_string(record, "time"), &time, &(Error){0}) >= 0 &&
           time >= until;
}

static void put(Buffer *line, const char *before, json_object *record, const char *member,
                const char *after) {
    if (json_member(record, member))
        buffer_printf(line, "%s%s%s", before, json_object_get_string(json_member(record, member)),
                      after);
}

static void print_record(json_object *record, json_object *project) {
    bool of_egress = json_member(record, "kind");
    bool of_action = json_member(record, "action");
    bool allowed = json_object_get_boolean(json_member(record, "allowed"));
    AUTO_BUFFER Buffer line = {0};

    if (project)
        buffer_printf(&line, "%s/%s ", json_string(project, "organisation"),
                      json_string(project, "project"));
    buffer_printf(&line, "%.23sZ %-20s %-7s %-10s", json_string(record, "time"),
                  json_member(record, "sandbox") ? json_string(record, "sandbox") : "-",
                  !of_egress ? json_string(record, "result")
                  : allowed  ? "allowed"
                             : "denied",
                  json_string(record, of_egress   ? "kind"
                                      : of_action ? "action"
                                                  : "event"));
    put(&line, " secret ", record, "secret", "");
    put(&line, " ", record, "secrets", "");
    put(&line, " by ", record, "user", "");
    put(&line, json_member(record, "user") ? " with key " : " by key ", record, "key", "");
    put(&line, " ", record, "method", "");
    buffer_add(&line, json_member(record, "host") ? " " : "");
    put(&line, "", record, "scheme", "://");
    put(&line, "", record, "host", "");
    put(&line, ":", record, "port", "");
    put(&line, "", record, "path", "");
    put(&line, " ", record, "command", "");
    put(&line, " ", record, "database", "");
    put(&line, of_action ? " from " : " at ", record, "address", "");
    if (json_member(record, "details"))
        buffer_printf(&line, " %s", json_text(json_member(record, "details")));
    put(&line, ": ", record, "reason", "");
    put(&line, " (", record, "rule", ")");
    if (!streq(json_string(record, "owner"), json_string(record, "user")))
        put(&line, ", in a sandbox of ", record, "owner", "");
    if (json_integer(record, "count") > 1)
        put(&line, ", ", record, "count", " times");
    print_line("%s", buffer_text(&line));
}

/* The source's next record, or NULL. */
static int peek(Api *api, Source *source, const char *query, json_object **ret, Error *error) {
    for (;;) {
        json_object *records = json_member(source->page, "records");
        *ret = json_object_is_type(records, json_type_array)
                   ? json_object_array_get_idx(records, source->next)
                   : NULL;
        if (*ret || source->dry)
            return 0;

        AUTO_FREE char *path = text_format("/audit/%s%s", source->name, query);
        AUTO_JSON json_object *earlier = TAKE(source->page);
        query_add(&path, "cursor", earlier ? json_string(earlier, "cursor") : NULL);
        int r = api_request(api, &(Request){"GET", path}, &source->page, error);
        if (r < 0)
            return r;
        source->next = 0;
        source->dry = !json_object_get_boolean(json_member(source->page, "more"));
    }
}

static int print_available(Api *api, Source sources[static SOURCES], Filter *filter, Error *error) {
    for (json_object *records[SOURCES];;) {
        size_t first = 0;
        for (size_t i = 0; i < SOURCES; i++) {
            if (peek(api, &sources[i], filter->query, &records[i], error) < 0)
                return -EINVAL;
            if (!records[first] || (records[i] && strcmp(json_string(records[i], "time"),
                                                         json_string(records[first], "time")) < 0))
                first = i;
        }
        filter->has_seen |= records[first] != NULL;
        if (!records[first] || is_too_late(filter, records[first]))
            return fflush(stdout) == 0 ? 0 : ERROR_ERRNO(error, negative_errno(), "cannot write");
        sources[first].next++;
        json_object_object_add(records[first], "source", json_str(sources[first].name));
        JSON_COPY(records[first], filter->project, "organisation", "project");
        if (!is_wanted(filter, records[first]))
            continue;
        if (filter->arguments->values[OPTION_JSON])
            print_json_line(records[first]);
        else
            print_record(records[first], filter->project);
    }
}

static int verify(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *result = NULL;

    /* Root need not take api's word for it. */
    int r = api_is_local(arguments->values[OPTION_STATE_DIR])
                ? admin_call_credd(arguments, "audit.verify", NULL, &result, error)
                : api_call(arguments, &(Request){"POST", "/audit/verify"}, &result, error);
    if (r < 0)
        return r;
    if (arguments->values[OPTION_JSON])
        print_json(result);
    else
        print_line("records %" PRId64 " to %" PRId64 " are intact; the last MAC is %s",
                   json_integer(result, "first"), json_integer(result, "last"),
                   json_string(result, "head"));
    return EXIT_SUCCESS;
}

/* A sandbox that has gone is known for as long as any of its actions is on record. */
static int check_known(Api *api, const char *id, Error *error) {
    AUTO_FREE char *path = text_format("/audit/actions?limit=1&sandbox=%s", id);
    AUTO_JSON json_object *page = NULL;

    if (sandbox_request(api, id, "GET", "", NULL, NULL, error) >= 0 ||
        !error_is(error, ERR_NOT_FOUND))
        return 0;
    if (api_request(api, &(Request){"GET", path}, &page, error) < 0)
        return -EIO;
    return json_object_get_boolean(json_member(page, "more")) ||
                   !streq(json_text(json_member(page, "records")), "[]")
               ? 0
               : ERROR_SET(error, ERR_NOT_FOUND,
                           "this project has no sandbox %s, and no record of one", id);
}

static int show(Api *api, json_object *project, void *userdata, Error *error) {
    Filter *filter = userdata;
    const char *sandbox = filter->arguments->values[OPTION_SANDBOX];
    Source sources[SOURCES] = {{"egress"}, {"secrets"}, {"actions"}};
    int r = 0;

    filter->project = project;
    while ((r = print_available(api, sources, filter, error)) >= 0 &&
           (filter->has_seen || !sandbox || (r = check_known(api, sandbox, error)) >= 0) &&
           filter->arguments->values[OPTION_FOLLOW]) {
        filter->has_seen = true;
        usleep(FOLLOW_INTERVAL);
        for (size_t i = 0; i < SOURCES; i++)
            sources[i].dry = false;
    }
    for (size_t i = 0; i < SOURCES; i++)
        json_object_put(sources[i].page);
    return r;
}

int command_audit(const Arguments *arguments, Error *error) {
    const char *const *values = arguments->values;
    CLEANUP(filter_done) Filter filter = {arguments};
    AUTO_FREE char *since = NULL;
    AUTO_FREE char *query = must(strdup(""));
    AUTO_API Api api = {0};

    if (arguments->operands.count > 0)
        return streq(arguments->operands.items[0], "verify")
                   ? verify(arguments, error)
                   : ERROR_SET(error, ERR_USAGE,
                               "audit takes only \"verify\"; name a sandbox with --sandbox");
    if (values[OPTION_UNTIL] && values[OPTION_FOLLOW])
        return ERROR_SET(error, ERR_USAGE, "give one of --until and --follow");
    if (values[OPTION_ALL_PROJECTS] && (values[OPTION_FOLLOW] || values[OPTION_SANDBOX]))
        return ERROR_SET(error, ERR_USAGE, "--follow and --sandbox are for one project");
    if (time_pack(arguments, OPTION_SINCE, &since, error) < 0 ||
        time_pack(arguments, OPTION_UNTIL, &filter.until, error) < 0 ||
        (values[OPTION_PERSON] && user_name_check(values[OPTION_PERSON], error) < 0))
        return -EINVAL;
    query_add(&query, "sandbox", values[OPTION_SANDBOX]);
    query_add(&query, "since", since);
    filter.query = query;
    if (values[OPTION_ALL_PROJECTS])
        return projects_each(arguments, show, &filter, error);
    return api_open(&api, values[OPTION_STATE_DIR], error) < 0 ? -EINVAL
                                                               : show(&api, NULL, &filter, error);
}
