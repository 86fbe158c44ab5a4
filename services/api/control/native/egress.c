/* A sandbox's egress policy: replacing it, explaining what it decides, and suggesting rules. */
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/common/attachments.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/native/native.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/store/audit.h"
#include "services/common/egress/policy_change.h"

int route_egress_set(Request *request, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *policy = NULL;

    if (request_json(request, &body, error) < 0 || policy_normalize(body, &policy, error) < 0 ||
        egress_preview(&(Access){sandbox->project_id, .policy = policy}, NULL, error) < 0 ||
        sandbox_lock_for_change(sandbox, error) < 0)
        return -EINVAL;
    int r = e2b_network_replace(&request->caller, sandbox, policy, error);
    sandbox_unlock(sandbox);
    if (r >= 0)
        respond_json(request, 200, TAKE(policy));
    return r;
}

static int change_locked(Request *request, json_object *added, json_object *removed, Error *error) {
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *policy = NULL;

    if (policy_change(sandbox->row.egress, added, removed, &policy, error) < 0 ||
        egress_preview(&(Access){sandbox->project_id, .policy = policy}, NULL, error) < 0 ||
        e2b_network_replace(&request->caller, sandbox, policy, error) < 0)
        return -EINVAL;
    return respond_json(request, 200, TAKE(policy));
}

int route_egress_change(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    json_object *added = NULL;
    json_object *removed = NULL;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_OBJECT("add", &added, OPTIONAL, 0, 16),
                    FIELD_OBJECT("remove", &removed, OPTIONAL, 0, 16)) < 0 ||
        sandbox_lock_for_change(request->sandbox, error) < 0)
        return -EINVAL;
    int r = change_locked(request, added, removed, error);
    sandbox_unlock(request->sandbox);
    return r;
}

/* An attempt is written like a rule for just itself, except that its path may be any. The result
 * borrows from the text and from the rule. */
static int parse_attempt(const char *text, Rule *rule, Attempt *ret, Error *error) {
    const char *scheme_end = strstr(text, "://");
    const char *authority = scheme_end ? scheme_end + 3 : text;
    const char *target = authority + strcspn(authority, "/?");
    AUTO_FREE char *head = must(strndup(text, (size_t)(target - text)));

    if (rule_parse(head, rule, error) < 0)
        return -EINVAL;
    if (rule->wildcard || rule->first_port != rule->last_port)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "an attempt has one host and one port");

    bool is_request =
        rule->scheme != SCHEME_TCP && (rule->scheme != SCHEME_ANY || !rule->first_port);
    *ret = (Attempt){.name = rule->name,
                     .address = rule->name ? NULL : &rule->network.first,
                     .port = rule->first_port ? rule->first_port : 443};
    if (is_request) {
        ret->scheme = rule->scheme == SCHEME_ANY ? SCHEME_HTTPS : rule->scheme;
        bool websocket = strcasestr(head, "ws://") || strcasestr(head, "wss://");
        ret->method = *rule->method ? rule->method : "GET";
        if (websocket && streq(ret->method, "GET"))
            ret->method = METHOD_WEBSOCKET;
        ret->target = *target == '/' ? target : "/";
    }
    return 0;
}

/* Allocated. */
static char *narrowest_rule(Attempt attempt, bool unread) {
    attempt.scheme = unread ? SCHEME_TCP : attempt.scheme;
    return attempt_to_rule(&attempt);
}

static json_object *explain(const Regime *regime, const Attempt *attempt) {
    Attempt connection = {attempt->name, attempt->address, attempt->port};
    Verdict verdict = regime_decide(regime, attempt);
    bool unread = !attempt->method && (verdict.screened || verdict.screened_by_ceiling);
    bool allowed = verdict.passage != PASSAGE_DENIED && !unread;
    AUTO_FREE char *message =
        (unread ? verdict_explain_unread : verdict_explain)(&verdict, attempt);
    const Rule *rules[ALIAS_RULES_MAX];
    bool unverified = !attempt->name || attempt->scheme != SCHEME_HTTPS;
    bool may_alias = regime_may_alias_masked(regime, attempt);
    bool inspected =
        regime_decide(regime, &connection).passage == PASSAGE_INSPECTED ||
        (attempt->method && regime_binds_port(regime, attempt)) ||
        (may_alias && attempt->method &&
         (attempt->scheme == SCHEME_HTTP || regime_is_web_port(regime, attempt->port)));
    AUTO_FREE char *note =
        !allowed ? NULL
        : verdict.narrows
            ? text_format("%s first narrows the sandbox to the profile %s, which must allow it too",
                          verdict.narrows->by, verdict.narrows->profile)
        : unverified && regime_alias_rules(regime, attempt, rules) > 0
            ? text_format("it is refused all the same if it leads to a denied name's address")
        : !inspected && regime_binds_port(regime, attempt)
            ? text_format("HTTP and TLS are read all the same, since a secret is bound to the port")
        : may_alias && !inspected
            ? text_format("only HTTP passes if it leads to the address of a secret's host")
        : attempt->name ? text_format("the addresses that the name resolves to are checked too")
                        : NULL;

    AUTO_FREE char *narrowest = allowed ? NULL : narrowest_rule(*attempt, unread);

    return JSON_PACK({"narrowest_rule", json_str(narrowest)}, {"allowed", json_boolean(allowed)},
                     {"rule", json_str(unread ? NULL : verdict.rule)},
                     {"asks", verdict.asks ? json_boolean(true) : NULL},
                     {"reason", json_str(unread ? REASON_UNREAD : verdict.reason)},
                     {"message", json_str(message)},
                     {"inspected", allowed ? json_boolean(inspected) : NULL},
                     {"note", json_str(note)});
}

/* Only gatewayd knows which addresses it refuses whatever the policy says. */
static int check_address(const Attempt *attempt, Error *error) {
    char text[ADDRESS_TEXT_SIZE];

    return daemon_call(GATEWAYD, "address.check",
                       JSON_PACK({"address", json_str(address_format(attempt->address, text))},
                                 {"port", json_int(attempt->port)}),
                       NULL, NULL, error);
}

int route_egress_check(Request *request, Error *error) {
    Access access = {request->caller.project.id, .chooser = caller_user(&request->caller)};
    AUTO_SANDBOX Sandbox *sandbox = NULL;
    AUTO_JSON json_object *body = NULL;
    AUTO_ROW SandboxRow row = {0};
    AUTO_JSON json_object *secrets = NULL;
    AUTO_JSON json_object *expanded = NULL;
    AUTO_REGIME Regime regime = {0};
    AUTO_RULE Rule rule = {0};
    const char *text = "";
    Attempt attempt;

    if (request_json(request, &body, error) < 0 ||
        JSON_UNPACK(body, error, FIELD_STRING("attempt", &text, REQUIRED, 1, 8 * KIB),
                    FIELD_STRING("sandbox", &access.sandbox, OPTIONAL, 1, 64),
                    FIELD_OBJECT("egress", &access.policy, OPTIONAL, 0, 16),
                    FIELD_SECRETS(&access.secrets)) < 0 ||
        parse_attempt(text, &rule, &attempt, error) < 0 ||
        policy_normalize(access.policy, NULL, error) < 0 ||
        attachments_parse(access.secrets, &secrets, error) < 0 ||
        (access.sandbox && request_sandbox(request, access.sandbox, NEED_SEE, &sandbox, error) < 0))
        return -EINVAL;

    if (sandbox)
        row = ROW_REF(sandbox->row);
    access.policy = access.policy ? access.policy : row.egress;
    access.secrets = secrets ? secrets : row.secrets;
    access.required = secrets;
    if (egress_preview(&access, &expanded, error) < 0 || regime_parse(expanded, &regime, error) < 0)
        return -EINVAL;
    if (!attempt.address || regime_decide(&regime, &attempt).passage == PASSAGE_DENIED ||
        check_address(&attempt, error) >= 0)
        return respond_json(request, 200, explain(&regime, &attempt));
    if (!error_is(error, ERR_DENIED))
        return -EIO;
    return respond_json(request, 200,
                        JSON_PACK({"allowed", json_boolean(false)},
                                  {"reason", json_str("the address is internal")},
                                  {"message", json_str(error->message)}));
}

int route_authority(Request *request, Error *error) {
    Engine engine;

    int r = engine_identify(&engine, error);
    if (r >= 0)
        respond_json(request, 200, JSON_PACK({"certificate", json_str(engine.trusted_root)}));
    return r;
}

/* Suggesting the narrowest rules that would allow what a sandbox has tried */

/* With more below one first segment, one rule covers the directory that they share. */
#define PATHS_MAX 4

static void add_rule(json_object *rules, const AttemptsRow *row, const char *target, bool below) {
    const char *kind = row->kind;
    Attempt attempt = {.port = streq(kind, "lookup") ? 443 : (uint16_t)row->port};
    AUTO_RULE Rule rule = {0};
    Address literal;

    if (!attempt_aim(&attempt, row->host, &literal) || attempt.port == 0)
        return;
    if (streq(kind, "request")) {
        attempt.scheme = streq(row->scheme, "http") ? SCHEME_HTTP : SCHEME_HTTPS;
        attempt.method = row->method;
        attempt.target = target;
    } else if (row->unread) {
        attempt.scheme = SCHEME_TCP;
    }

    /* The guest chose these texts, so only what parses as a rule is offered as one. */
    AUTO_FREE char *exact = attempt_to_rule(&attempt);
    AUTO_FREE char *text =
        text_format("%s%s", exact, below && exact[strlen(exact) - 1] == '/' ? "*" : "");
    if (rule_parse(text, &rule, &(Error){0}) >= 0)
        json_object_array_add(rules, JSON_PACK({"rule", json_str(rule.text)},
                                               {"seen_as", json_str(kind)}, FROM(row, denied)));
}

static void add_rules(json_object *rules, const AttemptsRow *row) {
    json_object *paths = row->paths;
    const char *first = row->first;
    const char *last = row->last;
    size_t shared = 1;

    if (paths && json_length(paths) <= PATHS_MAX) {
        for (size_t i = 0; i < json_length(paths); i++)
            add_rule(rules, row, json_object_get_string(json_object_array_get_idx(paths, i)),
                     false);
        return;
    }
    for (size_t i = 0; first[i] && first[i] == last[i]; i++)
        if (first[i] == '/')
            shared = i + 1;
    AUTO_FREE char *directory = must(strndup(*first ? first : "/", shared));
    add_rule(rules, row, directory, true);
}

int route_egress_suggest(Request *request, Error *error) {
    AUTO_ROW AttemptsRows rows = {0};
    int64_t project_id = 0;

    if (id_check(request->ids[0], error) < 0 ||
        request_project_of(request, request->ids[0], &project_id, error) < 0 ||
        db_egress_attempts(project_id, request->ids[0], &rows, error) < 0)
        return -EINVAL;

    json_object *rules = json_array();
    for (size_t i = 0; i < rows.count; i++)
        add_rules(rules, &rows.items[i]);
    return respond_json(request, 200, JSON_PACK({"rules", rules}));
}
