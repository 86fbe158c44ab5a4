/* Makes marks. */
#include "services/api/control/sandbox/marks.h"

#include "services/api/control/sandbox/ceilings.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/sandbox/watching.h"
#include "services/common/clock.h"
#include "services/common/egress/ruleset.h"

#define BY_LENGTH_MAX 200

static int rules_of(const char *profile, json_object *rules, Error *error) {
    AUTO_JSON json_object *wanted = JSON_PACK({"profiles", json_array_of(json_str(profile))});
    AUTO_JSON json_object *expanded = NULL;

    if (name_check("profile", profile, error) < 0 || egress_expand(wanted, &expanded, error) < 0)
        return -EINVAL;
    if (json_member(expanded, "ask") || strlen(json_text(expanded)) > CEILING_BYTES_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "nothing can be narrowed to the profile %s, since it asks for approvals "
                         "or has more than %d KiB of rules",
                         profile, (int)(CEILING_BYTES_MAX / KIB));
    JSON_COPY(rules, expanded, "allow", "deny", "internet", "precedence");
    return 0;
}

static json_object *pack(const char *profile, const char *by, json_object *rules) {
    char brief[BY_LENGTH_MAX + 1];
    char now[TIME_TEXT_SIZE];

    text_copy_for_record(brief, sizeof(brief), by);
    return JSON_PACK({"profile", json_str(profile)}, {"by", json_str(brief)},
                     {"at", json_str(time_format(time_now(), now))},
                     {"rules", json_object_get(rules)});
}

int marks_make(const char *profile, const char *by, json_object **ret, Error *error) {
    AUTO_JSON json_object *rules = json_empty();

    if (watching_check_hosts(error) < 0 || rules_of(profile, rules, error) < 0)
        return -EINVAL;
    *ret = json_array_of(pack(profile, by, rules));
    return 0;
}

int marks_check_profiles(json_object *policy, json_object *marked, Error *error) {
    AUTO_JSON json_object *unused = json_empty();

    JSON_FOREACH(each, json_member(policy, "narrow")) {
        const char *text = json_object_get_string(each);
        AUTO_FREE char *profile = must(strndup(text, strcspn(text, "=")));
        if (rules_of(profile, unused, error) < 0)
            return -EINVAL;
    }
    JSON_FOREACH(secret, marked) {
        if (rules_of(json_string(secret, "profile"), unused, error) < 0)
            return -EINVAL;
    }
    return 0;
}

int marks_import(json_object *given, bool is_authentic, json_object **ret, Error *error) {
    AUTO_JSON json_object *marks = given ? json_array() : NULL;

    if (given && watching_check_hosts(error) < 0)
        return -EINVAL;
    JSON_FOREACH(mark, given) {
        AUTO_JSON json_object *rules = json_empty();
        const char *profile = json_string(mark, "profile");

        /* A profile that is not known here allows nothing. */
        if (name_check("profile", profile, error) < 0 ||
            (!is_authentic && rules_of(profile, rules, error) < 0 &&
             !error_is(error, ERR_INVALID_ARGUMENT)))
            return -EINVAL;
        json_object_array_add(marks, is_authentic ? json_object_get(mark)
                                                  : pack(profile, "an imported snapshot", rules));
    }
    *ret = TAKE(marks);
    return 0;
}
