/* The templates that Bulkhead has a Dockerfile for. */
#include "services/api/control/templates/recipes.h"

#include <inttypes.h>

#include "services/api/control/templates/builds.h"

#define RECIPE_MEMORY_MIB 1024
/* For a browser, or for an agent beside a project's tests. */
#define LARGE_MEMORY_MIB 2048
/* E2B's SDKs give a request 60 s in all, whatever arrives meanwhile. The sandbox needs the rest. */
#define SDK_PATIENCE (50 * SEC)
/* As the whole of a line, it stands for the text of the file whose name follows. */
#define INCLUDE "\n@include "

/* Pairs of a file's name and its text. */
extern const char *const guest_recipes[];

static const char *text_of(const char *name, size_t length, const char *suffix) {
    for (const char *const *pair = guest_recipes; *pair; pair += 2)
        if (strncmp(pair[0], name, length) == 0 && streq(pair[0] + length, suffix))
            return pair[1];
    return NULL;
}

bool recipe_complete(const char *name, json_object *order) {
    const char *text = text_of(name, strcspn(name, ":"), ".Dockerfile");
    bool is_large = after_prefix(name, "desktop") || after_prefix(name, "agents");
    AUTO_BUFFER Buffer whole = {0};

    if (!text)
        return false;
    for (const char *mark; (mark = strstr(text, INCLUDE));) {
        const char *file = mark + strlen(INCLUDE);
        buffer_printf(&whole, "%.*s\n%s", (int)(mark - text), text,
                      text_of(file, strcspn(file, "\n"), ""));
        text = strchr(file, '\n') + 1;
    }
    buffer_add(&whole, text);

    json_object_object_add(order, "dockerfile", json_str(buffer_text(&whole)));
    if (!json_member(order, "memory_mib"))
        json_object_object_add(order, "memory_mib",
                               json_int(is_large ? LARGE_MEMORY_MIB : RECIPE_MEMORY_MIB));
    /* Its steps only install packages. */
    if (!json_member(order, "egress"))
        json_object_object_add(order, "egress", JSON_PACK({"internet", json_boolean(true)}));
    return true;
}

/* Yields the template's version or, if it has none yet, the build that will make one. */
static int find_or_build(int64_t project_id, const char *name, json_object *order,
                         VersionRow *ret_version, BuildRow *ret_build, Error *error) {
    AUTO_TURN Turn turn = {0};

    turn_take(&turn, text_format("recipe %" PRId64 " %s", project_id, name));
    /* In this order, a build that ends meanwhile is not missed. */
    if (build_find_running(project_id, name, ret_build) ||
        version_find(project_id, name, ret_version, error) >= 0)
        return 0;
    if (!error_is(error, ERR_TEMPLATE_NOT_FOUND) ||
        build_create(project_id, name, order, ret_build, error) < 0)
        return -EIO;
    return build_start(ret_build, order, error);
}

static int provide(int64_t project_id, const char *reference, uint64_t deadline, VersionRow *ret,
                   Error *error) {
    AUTO_JSON json_object *order = json_empty();
    AUTO_ROW BuildRow build = {0};
    AUTO_ROW BuildRow ended = {0};

    int r = version_find(project_id, reference, ret, error);
    if (r >= 0 || !error_is(error, ERR_TEMPLATE_NOT_FOUND) || strchr(reference, ':') ||
        !recipe_complete(reference, order))
        return r;
    r = find_or_build(project_id, reference, order, ret, &build, error);
    if (r < 0 || !build.json)
        return r;

    if (!build_await(build.id, deadline))
        return ERROR_SET(error, ERR_TEMPLATE_BUILDING,
                         "the template %s is being built, which a project needs once; try again "
                         "when `bulkhead template logs %s` ends",
                         reference, build.id);
    if (build_find(project_id, build.id, &ended, error) < 0)
        return -EIO;
    if (*ended.reason)
        return ERROR_SET(
            error, ERR_TEMPLATE_FAILED,
            "cannot build the template %s: %.500s; `bulkhead template logs %s` has more", reference,
            ended.reason, build.id);
    return version_find(project_id, reference, ret, error);
}

int template_provide(int64_t project_id, const char *reference, VersionRow *ret, Error *error) {
    return provide(project_id, reference, NEVER, ret, error);
}

int template_provide_soon(int64_t project_id, const char *reference, VersionRow *ret,
                          Error *error) {
    return provide(project_id, reference, loop_now() + SDK_PATIENCE, ret, error);
}
