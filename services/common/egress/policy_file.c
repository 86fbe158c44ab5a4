/* Policies in files. */
#include "services/common/egress/policy_file.h"

#include <fcntl.h>

#include "services/common/files.h"
#include "services/common/id.h"

extern const char *const built_in_profiles[];

/* Every other byte keeps its place, so that an error's offset still finds its line. */
static void blank_comments(char *text, size_t size) {
    bool quoted = false;

    memset(text, ' ', text_bom_size(text));
    for (size_t i = 0; i < size; i++) {
        if (quoted && text[i] == '\\')
            i++;
        else if (text[i] == '"')
            quoted = !quoted;
        else if (!quoted && (text[i] == '#' || after_prefix(text + i, "//")))
            memset(text + i, ' ', strcspn(text + i, "\n"));
    }
}

/* A message gives the offset of the fault, or quotes the name or the rule that is at fault. */
static const char *find_fault(const char *text, const char *message) {
    const char *offset = strstr(message, "at byte ");
    const char *quote = strchr(message, '"');

    if (offset)
        return text + MIN_OF(strtoul(offset + strlen("at byte "), NULL, 10), strlen(text));
    AUTO_FREE char *quoted = quote ? must(strndup(quote, strcspn(quote + 1, "\"") + 1)) : NULL;
    const char *found = quoted ? strstr(text, quoted) : NULL;
    return found ? found : strstr(message, "ends before") ? text + strlen(text) : text;
}

static int load(const char *path, int (*check)(json_object *, Error *), json_object **ret,
                Error *error) {
    AUTO_JSON json_object *value = NULL;
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    size_t line = 1;

    int r = file_read(AT_FDCWD, path, &text, &size);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read %s", path);
    blank_comments(text, size);
    if (json_parse_object(text, size, &value, error) >= 0 && check(value, error) >= 0) {
        *ret = TAKE(value);
        return 0;
    }
    for (const char *at = find_fault(text, error->message); at > text; at--)
        line += at[-1] == '\n';
    return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s:%zu: %s", path, line, error->message);
}

static int check_policy(json_object *policy, Error *error) {
    return policy_normalize(policy, NULL, error);
}

int policy_file_load(const char *path, json_object **ret, Error *error) {
    return load(path, check_policy, ret, error);
}

static int check_part(const char *name, json_object *policy, Error *error) {
    if (!json_object_is_type(policy, json_type_object) || json_member(policy, "profiles"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "\"%s\" must be a policy that names no profiles of its own", name);
    return check_policy(policy, error);
}

static int check_operator_file(json_object *file, Error *error) {
    json_object *ceiling = NULL;
    json_object *profiles = NULL;

    if (JSON_UNPACK(file, error, FIELD_OBJECT("ceiling", &ceiling, OPTIONAL, 0, 16),
                    FIELD_OBJECT("profiles", &profiles, OPTIONAL, 0, 256)) < 0 ||
        (ceiling && check_part("ceiling", ceiling, error) < 0))
        return -EINVAL;
    if (json_member(ceiling, "ask"))
        return ERROR_SET(
            error, ERR_INVALID_ARGUMENT,
            "the operator's ceiling cannot ask, since tenants answer; a project's can");
    if (policy_has_tripwires(ceiling) || policy_has_narrowing(ceiling))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the operator's ceiling cannot have tripwires, a budget or rules that "
                         "narrow; `bulkhead "
                         "project tripwires` sets a project's");
    if (!profiles)
        return 0;
    json_object_object_foreach (profiles, name, policy) {
        if (name_check("profile", name, error) < 0 || check_part(name, policy, error) < 0)
            return -EINVAL;
    }
    return 0;
}

int operator_file_load(const char *path, json_object **ret, Error *error) {
    return load(path, check_operator_file, ret, error);
}

json_object *profile_built_in(const char *name) {
    static json_object *profiles;

    profiles = profiles ? profiles : must(json_tokener_parse(built_in_profiles[0]));
    return json_member(profiles, name);
}

static int add_profiles(json_object *file, json_object *policy, json_object **ret, Error *error) {
    AUTO_RULESET Ruleset ruleset = {0};
    json_object *names = json_member(policy, "profiles");

    int r = ruleset_add(&ruleset, policy, error);
    for (size_t i = 0; r >= 0 && names && i < json_object_array_length(names); i++) {
        const char *name = json_object_get_string(json_object_array_get_idx(names, i));
        json_object *profile = json_member(json_member(file, "profiles"), name);
        profile = profile ? profile : profile_built_in(name);
        r = profile ? ruleset_add(&ruleset, profile, error)
                    : ERROR_SET(error, ERR_INVALID_ARGUMENT,
                                "there is no profile \"%s\" in Bulkhead or in the operator's "
                                "egress.policy_file",
                                name);
    }
    if (r >= 0)
        *ret = ruleset_describe(&ruleset);
    return r;
}

int operator_expand(json_object *file, json_object *policy, json_object **ret, Error *error) {
    json_object *limit = json_member(policy, "within");
    AUTO_JSON json_object *own = policy_without_limit(policy);
    AUTO_JSON json_object *expanded = NULL;
    json_object *within = NULL;

    if (add_profiles(file, own, &expanded, error) < 0 ||
        (limit && add_profiles(file, limit, &within, error) < 0))
        return -EINVAL;
    if (within)
        json_object_object_add(expanded, "within", within);
    if (strlen(json_text(expanded)) > POLICY_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "the options and the policy that they narrow may have %d KiB of rules",
                         (int)(POLICY_BYTES_MAX / KIB));
    *ret = JSON_PACK({"policy", TAKE(expanded)},
                     {"ceiling", json_object_get(json_member(file, "ceiling"))});
    return 0;
}
