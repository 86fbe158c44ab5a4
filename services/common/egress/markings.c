/* Reads what narrows a sandbox, and what it has been narrowed to. */
#include "services/common/egress/markings.h"

#include "services/common/id.h"

static void marking_done(Marking *marking) {
    free(marking->profile);
    free(marking->by);
    rules_done(&marking->rules);
}

/* Takes the marking. A project's stays beside a sandbox's copy, since other rules waive each. */
static void append(Markings *markings, Marking *marking) {
    for (size_t i = 0; i < markings->count; i++)
        if (streq(markings->items[i].profile, marking->profile) &&
            streq(markings->items[i].by, marking->by) &&
            markings->items[i].of_project == marking->of_project)
            return;
    markings->items = must(reallocarray(markings->items, markings->count + 1, sizeof(Marking)));
    markings->items[markings->count++] = *marking;
    *marking = (Marking){0};
}

static int add_one(Markings *markings, json_object *item, Error *error) {
    const char *text =
        json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
    const char *rule = strchr(text, '=');
    AUTO_JSON json_object *rules = json_array();

    if (!rule)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "what narrows is written PROFILE=RULE, as in internal=crm.example.com");
    CLEANUP(marking_done) Marking marking = {must(strndup(text, (size_t)(rule - text)))};
    json_object_array_add(rules, json_str(rule + 1));
    if (name_check("profile", marking.profile, error) < 0 ||
        rules_add(&marking.rules, rules, error) < 0)
        return -EINVAL;
    marking.by = text_format("the rule %s", marking.rules.items->text);
    append(markings, &marking);
    return 0;
}

int markings_add(Markings *markings, json_object *texts, Error *error) {
    for (size_t i = 0; i < json_length(texts); i++)
        if (add_one(markings, json_object_array_get_idx(texts, i), error) < 0)
            return -EINVAL;
    return markings->count <= MARKINGS_MAX
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "a policy may have %d rules that narrow",
                           MARKINGS_MAX);
}

json_object *markings_describe(const Markings *markings) {
    json_object *texts = markings->count ? json_array() : NULL;

    for (size_t i = 0; i < markings->count; i++) {
        AUTO_FREE char *text =
            text_format("%s=%s", markings->items[i].profile, markings->items[i].rules.items->text);
        json_object_array_add(texts, json_str(text));
    }
    return texts;
}

void markings_done(Markings *markings) {
    while (markings->count > 0)
        marking_done(&markings->items[--markings->count]);
    free(TAKE(markings->items));
}

bool policy_has_narrowing(json_object *policy) {
    return json_member(policy, "narrow") || json_member(policy, "narrowed") ||
           json_member(json_member(policy, "within"), "narrow") ||
           json_member(json_member(policy, "project_ceiling"), "narrow");
}

bool regime_has_mark(const Regime *regime, const char *profile) {
    for (size_t i = 0; i < regime->mark_count; i++)
        if (streq(regime->marks[i].profile, profile))
            return true;
    return false;
}

/* A failure here would leave an earlier, wider regime in force. So what is amiss allows nothing. */
static void add_marks(Regime *regime, json_object *marks) {
    size_t denials = 0;

    regime->mark_count = json_length(marks);
    regime->marks = regime->mark_count ? must(calloc(regime->mark_count, sizeof(Narrowing))) : NULL;
    for (size_t i = 0; i < regime->mark_count; i++) {
        json_object *given = json_object_array_get_idx(marks, i);
        Narrowing *mark = &regime->marks[i];

        mark->profile = must(strdup(json_string(given, "profile")));
        mark->reason = text_format("the sandbox has been narrowed to the profile %s by %s",
                                   mark->profile, json_string(given, "by"));
        if (ruleset_add(&mark->ruleset, json_member(given, "rules"), &(Error){0}) < 0 ||
            ruleset_asks(&mark->ruleset) || (denials += mark->ruleset.deny.count) > RULES_MAX) {
            ruleset_done(&mark->ruleset);
            mark->ruleset = (Ruleset){0};
        }
    }
}

int regime_add_marks(Regime *regime, json_object *object, Error *error) {
    Markings *const parts[] = {&regime->own.narrow, &regime->within.narrow,
                               &regime->project.narrow};
    bool *screens = regime->narrows ? &regime->within.denies_names : &regime->own.denies_names;
    json_object *secrets = json_member(object, "marked");

    add_marks(regime, json_member(json_member(object, "policy"), "narrowed"));
    for (size_t i = 0; i < COUNT(parts); i++) {
        for (size_t k = 0; k < parts[i]->count; k++) {
            Marking *each = &parts[i]->items[k];
            if (regime_has_mark(regime, each->profile))
                continue;
            /* Unread, a connection to any host could ask for that name. */
            *screens |= each->rules.items->name != NULL;
            each->of_project = parts[i] == &regime->project.narrow;
            append(&regime->markings, each);
        }
        markings_done(parts[i]);
    }
    for (size_t i = 0; i < json_length(secrets); i++) {
        json_object *each = json_object_array_get_idx(secrets, i);
        CLEANUP(marking_done)
        Marking marking = {must(strdup(json_string(each, "profile"))),
                           text_format("the secret %s", json_string(each, "secret")),
                           .of_secret = true};

        if (rules_add(&marking.rules, json_member(each, "rules"), error) < 0)
            return -EINVAL;
        if (!regime_has_mark(regime, marking.profile))
            append(&regime->markings, &marking);
    }
    return 0;
}

void regime_free_marks(Regime *regime) {
    while (regime->mark_count > 0) {
        Narrowing *mark = &regime->marks[--regime->mark_count];
        free(mark->profile);
        free(mark->reason);
        ruleset_done(&mark->ruleset);
    }
    free(TAKE(regime->marks));
    markings_done(&regime->markings);
}
