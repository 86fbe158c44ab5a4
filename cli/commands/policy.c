/* `bulkhead policy`. */
#include "cli/commands/policy.h"

#include "cli/base/output.h"
#include "cli/base/terminal.h"
#include "cli/commands/commands.h"
#include "cli/commands/sandboxes.h"
#include "services/common/egress/policy_file.h"
#include "services/common/quantity.h"

static void add_all(json_object *policy, const char *name, const Strings *values) {
    if (values->count > 0 && !json_member(policy, name))
        json_object_object_add(policy, name, json_array());
    for (size_t i = 0; i < values->count; i++)
        json_object_array_add(json_member(policy, name), json_str(values->items[i]));
}

/* The text may be NULL. */
static int add_budget(json_object *policy, const char *text, Error *error) {
    uint64_t bytes = 0;

    if (!text)
        return 0;
    if (parse_size(text, &bytes, error) < 0)
        return ERROR_SET(error, ERR_USAGE, "--egress-budget: %s", error->message);
    json_object_object_add(policy, "budget_bytes", json_int((int64_t)bytes));
    return 0;
}

int policy_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const char *file = arguments->values[OPTION_POLICY];
    AUTO_JSON json_object *policy = file ? NULL : json_empty();

    if ((file && policy_file_load(file, &policy, error) < 0) ||
        add_budget(policy, arguments->values[OPTION_EGRESS_BUDGET], error) < 0)
        return -EINVAL;
    add_all(policy, "allow", &arguments->all[OPTION_ALLOW]);
    add_all(policy, "deny", &arguments->all[OPTION_DENY]);
    add_all(policy, "ask", &arguments->all[OPTION_ASK]);
    add_all(policy, "tripwires", &arguments->all[OPTION_TRIPWIRE]);
    add_all(policy, "narrow", &arguments->all[OPTION_NARROW]);
    add_all(policy, "profiles", &arguments->all[OPTION_PROFILE]);
    if (arguments->values[OPTION_INTERNET])
        json_object_object_add(policy, "internet", json_boolean(true));
    *ret = NULL;
    return file || json_object_object_length(policy) > 0 ? policy_normalize(policy, ret, error) : 0;
}

int attachments_pack(const Arguments *arguments, json_object **ret, Error *error) {
    const Strings *given = &arguments->all[OPTION_SECRET];
    AUTO_JSON json_object *attachments = given->count > 0 ? json_array() : NULL;

    for (size_t i = 0; i < given->count; i++) {
        json_object *attachment = NULL;
        if (attachment_pack(given->items[i], &attachment, error) < 0)
            return -EINVAL;
        json_object_array_add(attachments, attachment);
    }
    *ret = TAKE(attachments);
    return 0;
}

/* The messages do not quote the text, in case it is the value that was put there. */
int attachment_pack(const char *text, json_object **ret, Error *error) {
    AUTO_FREE char *name = must(strndup(text, strcspn(text, "=")));
    const char *variable = strchr(text, '=') ? strchr(text, '=') + 1 : NULL;

    if (name_check("secret", name, error) < 0 ||
        (variable &&
         (!*variable || variable[strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789"
                                                  "abcdefghijklmnopqrstuvwxyz")])))
        return ERROR_SET(error, ERR_USAGE,
                         "a secret is given as NAME, or NAME=VARIABLE to put a placeholder in that "
                         "variable; its value goes to `bulkhead secret set`");
    *ret = JSON_PACK({"name", json_str(name)}, {"env", json_str(variable)});
    return 0;
}

int command_policy_show(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *sandbox = NULL;

    int r = sandbox_call(arguments, &(Request){"GET", ""}, &sandbox, error);
    if (r >= 0)
        print_json(json_member(sandbox, "egress"));
    return r;
}

int command_policy_set(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *policy = NULL;

    if (policy_pack(arguments, &policy, error) < 0)
        return -EINVAL;
    if (!policy)
        policy = json_empty();
    return sandbox_call(arguments, &(Request){"PUT", "/egress", policy}, NULL, error);
}

static int change_policy(const Arguments *arguments, const char *how, Error *error) {
    json_object *rules = NULL;

    if (policy_pack(arguments, &rules, error) < 0)
        return -EINVAL;
    if (!rules)
        return ERROR_SET(
            error, ERR_USAGE,
            "%s needs --allow, --deny, --ask, --profile, --internet or another part of a policy",
            arguments->command->name);
    if (streq(json_string(rules, "precedence"), "deny"))
        json_object_object_del(rules, "precedence");
    AUTO_JSON json_object *change = JSON_PACK({how, rules});
    return sandbox_call(arguments, &(Request){"PATCH", "/egress", change}, NULL, error);
}

int command_policy_add(const Arguments *arguments, Error *error) {
    return change_policy(arguments, "add", error);
}

int command_policy_rm(const Arguments *arguments, Error *error) {
    return change_policy(arguments, "remove", error);
}

int command_policy_check(const Arguments *arguments, Error *error) {
    char *const *words = arguments->operands.items;
    AUTO_FREE char *attempt = text_format("%s %s", words[0], words[1] ? words[1] : "");
    AUTO_JSON json_object *policy = NULL;
    AUTO_JSON json_object *verdict = NULL;
    json_object *secrets = NULL;

    if (policy_pack(arguments, &policy, error) < 0 ||
        attachments_pack(arguments, &secrets, error) < 0)
        return -EINVAL;
    attempt[strlen(attempt) - !words[1]] = '\0';
    AUTO_JSON json_object *question =
        JSON_PACK({"attempt", json_str(attempt)}, {"egress", TAKE(policy)}, {"secrets", secrets},
                  {"sandbox", json_str(arguments->values[OPTION_SANDBOX])});
    if (api_call(arguments, &(Request){"POST", "/egress/check", question}, &verdict, error) < 0)
        return -EINVAL;

    bool allowed = json_object_get_boolean(json_member(verdict, "allowed"));
    if (arguments->values[OPTION_JSON]) {
        print_json(verdict);
        return allowed ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    print_line("%s: %s",
               allowed                        ? "allowed"
               : json_member(verdict, "asks") ? "asks"
                                              : "denied",
               json_string(verdict, "message"));
    if (allowed)
        print_line(json_object_get_boolean(json_member(verdict, "inspected"))
                       ? "the gateway reads each request on the connection"
                       : "the connection passes unread");
    if (json_member(verdict, "note"))
        print_line("%s", json_string(verdict, "note"));
    return allowed ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* The guest chose the text, and a person may paste it into a shell. */
static void print_suggestion(json_object *suggestion) {
    AUTO_FREE char *quoted = shell_quote(json_string(suggestion, "rule"));
    bool denied = json_object_get_boolean(json_member(suggestion, "denied"));

    print_line("--allow %-50s # %s%s", quoted, denied ? "was denied" : "was allowed",
               streq(json_string(suggestion, "seen_as"), "lookup")
                   ? "; only looked up, so the port is a guess"
                   : "");
}

int command_policy_suggest(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *answer = NULL;

    if (sandbox_call(arguments, &(Request){"GET", "/egress/suggestions"}, &answer, error) < 0)
        return -EINVAL;
    json_object *rules = json_member(answer, "rules");
    if (arguments->values[OPTION_JSON]) {
        print_json(rules);
        return EXIT_SUCCESS;
    }
    say(json_object_array_length(rules) > 0
            ? "the sandbox chose what to try, so review each rule before you allow it"
            : "no attempt of that sandbox is on record that a rule could allow");
    for (size_t i = 0; i < json_object_array_length(rules); i++)
        print_suggestion(json_object_array_get_idx(rules, i));
    return EXIT_SUCCESS;
}

int command_policy_ca(const Arguments *arguments, Error *error) {
    AUTO_JSON json_object *answer = NULL;

    int r = api_call(arguments, &(Request){"GET", "/egress/ca"}, &answer, error);
    if (r >= 0)
        fputs(json_string(answer, "certificate"), stdout);
    return r;
}
