/* E2B's network options as our policy. For them the internet is open, and an allow rule wins. They
 * only ever narrow a policy that someone has set, which stays in the row as their "within". */
#include "services/api/control/common/attachments.h"
#include "services/api/control/common/node.h"
#include "services/api/control/e2b/e2b.h"
#include "services/api/control/sandbox/egress.h"
#include "services/api/control/templates/steps.h"
#include "services/common/egress/ruleset.h"

#define EVERYTHING "0.0.0.0/0"
/* Of the secrets that stand for header rules. */
#define RULE_PREFIX "e2b-rule-"
/* Values of the column egress_origin, which is null for a policy of the native API. */
#define ORIGIN_PROGRAM "program"
#define ORIGIN_PROJECT "project"

void egress_done(Egress *egress) {
    json_object_put(egress->policy);
    json_object_put(egress->limit);
    json_object_put(egress->secrets);
    json_object_put(egress->headers);
    json_object_put(egress->shown);
}

/* Adds all but EVERYTHING to the rules, and returns whether the list has that. */
static int add_entries(json_object *options, const char *name, json_object *rules, Error *error) {
    json_object *list = json_member(options, name);
    bool denies = streq(name, "denyOut");
    bool everything = false;

    JSON_FOREACH(item, list) {
        const char *text =
            json_object_is_type(item, json_type_string) ? json_object_get_string(item) : "";
        AUTO_RULE Rule rule = {0};

        if (rule_parse(text, &rule, error) < 0)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT, "%s: %s", name, error->message);
        if (rule.scheme != SCHEME_ANY || rule.first_port || rule_is_partial(&rule) ||
            (denies && rule.name))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "%s takes addresses and ranges%s, not \"%.200s\"", name,
                             denies ? "" : " and domains", text);
        everything |= streq(text, EVERYTHING);
        if (!streq(text, EVERYTHING))
            json_object_array_add(rules, json_str(text));
    }
    return everything;
}

static int translate(json_object *options, bool internet, json_object **ret, Error *error) {
    AUTO_JSON json_object *allow = json_array();
    AUTO_JSON json_object *deny = json_array();

    int allows_all = add_entries(options, "allowOut", allow, error);
    int denies_all = allows_all < 0 ? allows_all : add_entries(options, "denyOut", deny, error);
    if (denies_all < 0)
        return denies_all;

    /* Where all is allowed, or only what is listed, no entry that denies has anything left to do.
     */
    bool open = internet && !denies_all;
    AUTO_JSON json_object *policy = JSON_PACK({"allow", allows_all ? NULL : TAKE(allow)},
                                              {"deny", open && !allows_all ? TAKE(deny) : NULL},
                                              {"internet", json_boolean(open || allows_all)},
                                              {"precedence", json_str("allow")});
    return policy_normalize(policy, ret, error);
}

/* Attaching a secret allows its hosts, which a program that has named its own did not ask for. */
static int is_within(int64_t project_id, const char *sandbox, json_object *policy,
                     json_object *attachment, Error *error) {
    AUTO_JSON json_object *one = attachments_with(NULL, "", attachment);
    AUTO_JSON json_object *own = policy_without_limit(policy);
    AUTO_JSON json_object *expanded = NULL;
    AUTO_REGIME Regime regime = {0};

    if (egress_preview(&(Access){project_id, sandbox, own, one, sandbox ? NULL : one}, &expanded,
                       error) < 0 ||
        regime_parse(expanded, &regime, error) < 0)
        return -EINVAL;
    /* Only the program's own options count here. */
    json_object_object_add(expanded, "policy",
                           policy_without_limit(json_member(expanded, "policy")));
    for (size_t i = 0; i < regime.credentials.count; i++) {
        const Rule *rule = &regime.credentials.items[i];
        AUTO_FREE char *host =
            text_format("%s%s", rule->wildcard ? "*." : "", rule->name ? rule->name : "");
        if (!regime.own.internet &&
            (rule->first_port != 443 || !policy_covers(json_member(expanded, "policy"), host, 443)))
            return false;
    }
    return true;
}

static int check_options(json_object *options, bool creates, Error *error) {
    static const char *const refused[] = {"egressProxy", "dnsServers", "httpsPorts"};
    json_object *unused = NULL;
    const char *mask = "";
    bool exposes = true;

    for (size_t i = 0; i < COUNT(refused); i++) {
        if (json_member(options, refused[i]))
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "Bulkhead does not support the option \"%s\"", refused[i]);
        json_object_object_del(options, refused[i]);
    }
    if (JSON_UNPACK(options, error, FIELD_ARRAY("allowOut", &unused, OPTIONAL, 0, RULES_MAX),
                    FIELD_ARRAY("denyOut", &unused, OPTIONAL, 0, RULES_MAX),
                    FIELD_OBJECT("rules", &unused, OPTIONAL, 0, SECRETS_ATTACHED_MAX),
                    FIELD_BOOLEAN(creates ? "allowPublicTraffic" : NULL, &(bool){false}, OPTIONAL),
                    FIELD_STRING("maskRequestHost", &mask, OPTIONAL, 1, 300),
                    FIELD_BOOLEAN("exposeLocalhostPorts", &exposes, OPTIONAL)) < 0)
        return -EINVAL;
    if (link_check_host("maskRequestHost", mask, error) < 0)
        return -EINVAL;
    return exposes ? 0 : UNSUPPORTED(error, "\"exposeLocalhostPorts\": false");
}

/* The policy that someone has set for the sandbox, or NULL if it has only a program's options. */
static json_object *limit_of(const Sandbox *sandbox) {
    json_object *policy = sandbox->row.egress;

    if (streq(sandbox->row.egress_origin, ORIGIN_PROGRAM))
        return NULL;
    return json_member(policy, "within") ? json_member(policy, "within") : policy;
}

static void find_limit(json_object *defaults, const Sandbox *sandbox, Egress *egress) {
    json_object *own = sandbox ? limit_of(sandbox) : NULL;

    egress->limit = json_object_get(own ? own : json_member(defaults, "egress"));
    egress->origin = own && !*sandbox->row.egress_origin ? NULL
                     : egress->limit                     ? ORIGIN_PROJECT
                                                         : ORIGIN_PROGRAM;
}

int e2b_network_parse(const Caller *caller, json_object *defaults, json_object *options,
                      bool internet, const Sandbox *sandbox, Egress *ret, Error *error) {
    if (options && check_options(options, !sandbox, error) < 0)
        return -EINVAL;
    *ret = (Egress){.tokens = ret->tokens,
                    .secrets = json_array(),
                    .headers = json_array(),
                    .shown = json_empty()};
    JSON_COPY(ret->shown, options, "allowOut", "denyOut", "allowPublicTraffic", "maskRequestHost");

    ret->internet = internet;
    ret->stated = !internet || json_length(json_member(options, "allowOut")) > 0 ||
                  json_length(json_member(options, "denyOut")) > 0;
    find_limit(defaults, sandbox, ret);
    if (ret->limit && !ret->stated)
        ret->policy = json_object_get(ret->limit);
    else if (translate(options, internet, &ret->policy, error) < 0)
        return -EINVAL;
    else if (ret->limit)
        json_object_object_add(ret->policy, "within", json_object_get(ret->limit));

    /* A secret allows its hosts, so the project's are not added to a policy of the native API. */
    json_object *secrets = ret->origin ? json_member(defaults, "secrets") : NULL;
    JSON_FOREACH(attachment, secrets) {
        int fits = ret->stated ? is_within(caller->project.id, NULL, ret->policy, attachment, error)
                               : true;
        if (fits < 0)
            return fits;
        if (fits)
            json_object_array_add(ret->secrets, json_object_get(attachment));
    }
    return e2b_rules_parse(caller, json_member(options, "rules"), ret, error);
}

/* A pull is allowed its registry whatever the build's policy says. */
int e2b_network_check_image(json_object *defaults, const char *image, Error *error) {
    AUTO_FREE char *registry = image_registry(image);
    AUTO_JSON json_object *expanded = NULL;
    AUTO_RULE Rule rule = {0};
    char address[ADDRESS_TEXT_SIZE];

    if (!registry || !json_member(defaults, "egress"))
        return 0;
    AUTO_FREE char *text = text_format("https://%s", registry);
    if (rule_parse(text, &rule, error) < 0 ||
        egress_preview(&(Access){.policy = json_member(defaults, "egress")}, &expanded, error) < 0)
        return -EINVAL;
    if (!rule.wildcard && rule.first_port == rule.last_port &&
        policy_covers(json_member(expanded, "policy"),
                      rule.name ? rule.name : address_format(&rule.network.first, address),
                      rule.first_port))
        return 0;
    return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                     "the project's default policy does not allow the image's registry; an admin "
                     "can add --allow %s with `bulkhead project e2b`",
                     rule.text);
}

/* Putting them into effect */

static int ask_credd(const char *method, const Caller *caller, const Sandbox *sandbox,
                     const char *name, json_object *more, Answer *ret, Error *error) {
    json_object *params =
        JSON_PACK({"scope", project_scope(&caller->project, sandbox->machine.id)},
                  {"name", json_str(name)}, {"forks_since", json_str(sandbox->row.created_at)});

    json_merge(params, more);
    return vault_change(method, caller_sign(caller, params), ret, error);
}

/* Deletes the forks' copies too. */
static int delete_rules(const Caller *caller, Sandbox *sandbox, json_object *attachments,
                        Error *error) {
    AUTO_STRINGS Strings inherited = {0};
    bool deleted = false;
    int r = 0;
    Error ignored;

    for (size_t i = 0; i < json_length(attachments); i++) {
        const char *name = json_string(json_object_array_get_idx(attachments, i), "name");
        AUTO_ANSWER Answer answer = {0};
        Error failure;

        if (!after_prefix(name, RULE_PREFIX))
            continue;
        deleted = true;
        if (ask_credd("secret.delete", caller, sandbox, name, NULL, &answer, &failure) < 0 &&
            !error_is(&failure, ERR_NOT_FOUND))
            r = ERROR_SET(error, ERR_UNAVAILABLE,
                          "the change is stored, but forks may still have the old header rule; run "
                          "`bulkhead secret rm %s --sandbox %s` once this is over: %.600s",
                          name, sandbox->machine.id, failure.message);
        if (json_member(answer.result, "forks"))
            STRINGS_ADD(&inherited, name);
    }
    /* Until now they were detached secrets, whose hosts go through credd. */
    if (deleted)
        egress_enforce(sandbox, &ignored);
    /* credd goes by the change already, and whatever fails here goes on in the background. */
    for (size_t i = 0; i < inherited.count; i++)
        egress_refresh(caller->project.organisation, inherited.items[i], &ignored);
    return r;
}

static int store_rules(const Caller *caller, Sandbox *sandbox, json_object *headers,
                       json_object *attachments, Error *error) {
    if (json_length(headers) > 0 &&
        sandbox_amend(sandbox, JSON_PACK({"owns_secrets", json_boolean(true)}), error) < 0)
        return -EIO;
    for (size_t i = 0; i < json_length(headers); i++) {
        char id[ID_SIZE];

        id_generate(id);
        AUTO_FREE char *name = text_format(RULE_PREFIX "%s", id);
        json_object_array_add(attachments, JSON_PACK({"name", json_str(name)}));
        if (ask_credd("secret.set", caller, sandbox, name, json_object_array_get_idx(headers, i),
                      NULL, error) < 0)
            return -EINVAL;
    }
    return 0;
}

/* What was attached through the native API stays, as far as the new options have room for it. */
static int keep_attached(const Sandbox *sandbox, json_object *earlier, const Egress *egress,
                         json_object *attachments, Error *error) {
    JSON_FOREACH(attachment, earlier) {
        const char *name = json_string(attachment, "name");
        if (after_prefix(name, RULE_PREFIX) || json_find(attachments, "name", name))
            continue;
        int fits = egress->stated ? is_within(sandbox->project_id, sandbox->machine.id,
                                              egress->policy, attachment, error)
                                  : true;
        if (fits < 0)
            return fits;
        if (fits)
            json_object_array_add(attachments, json_object_get(attachment));
    }
    return 0;
}

static int apply_locked(const Caller *caller, Sandbox *sandbox, const Egress *egress,
                        Error *error) {
    AUTO_ROW SandboxRow row = ROW_REF(sandbox->row);
    AUTO_JSON json_object *attachments = json_array();

    if (limit_of(sandbox) && (!json_object_equal(limit_of(sandbox), egress->limit) ||
                              (egress->origin && !*row.egress_origin)))
        return ERROR_SET(error, ERR_CONFLICT, "the sandbox's policy has just been set; try again");

    /* The first for a header wins, so the program's rules come before the project's secrets. */
    int r = store_rules(caller, sandbox, egress->headers, attachments, error);
    JSON_FOREACH(usual, egress->secrets) {
        /* An attachment of that name may be pinned to another secret, and stays so. */
        if (!json_find(row.secrets, "name", json_string(usual, "name")))
            json_object_array_add(attachments, json_object_get(usual));
    }
    if (r < 0 || keep_attached(sandbox, row.secrets, egress, attachments, error) < 0 ||
        egress_pin(&(Access){sandbox->project_id, sandbox->machine.id, egress->policy, attachments},
                   error) < 0) {
        /* One that is left goes with the sandbox. */
        delete_rules(caller, sandbox, attachments, &(Error){0});
        return -EINVAL;
    }

    json_object *shown = json_empty();
    JSON_COPY(shown, json_member(row.e2b, "network"), "allowPublicTraffic", "maskRequestHost");
    json_merge(shown, egress->shown);
    AUTO_JSON json_object *facts = JSON_PACK({"template", json_str(row.template)});
    json_merge(facts, row.e2b);
    json_object_object_add(facts, "network", shown);
    json_object_object_add(facts, "allowInternetAccess", json_boolean(egress->internet));
    json_object_object_del(facts, "rules_pending");
    if (sandbox_amend(sandbox,
                      CHANGES(SET(egress, egress->policy), SET(egress_origin, egress->origin),
                              SET(secrets, attachments), SET(e2b, facts)),
                      error) < 0)
        return -EIO;
    r = egress_enforce(sandbox, error);
    return delete_rules(caller, sandbox, row.secrets, error) < 0 ? -EIO : r;
}

int e2b_network_apply(const Caller *caller, Sandbox *sandbox, const Egress *egress, Error *error) {
    if (sandbox_lock_for_change(sandbox, error) < 0)
        return -EBUSY;
    int r = apply_locked(caller, sandbox, egress, error);
    sandbox_unlock(sandbox);
    return r;
}

int e2b_network_replace(const Caller *caller, Sandbox *sandbox, json_object *policy, Error *error) {
    AUTO_JSON json_object *earlier = json_object_get(sandbox->row.secrets);
    AUTO_JSON json_object *dropped = json_array();
    AUTO_JSON json_object *kept = json_array();

    /* A stricter policy must not wait for credd, so a rule that cannot be checked is dropped. */
    JSON_FOREACH(attachment, earlier) {
        bool stays = !after_prefix(json_string(attachment, "name"), RULE_PREFIX) ||
                     is_within(sandbox->project_id, sandbox->machine.id, policy, attachment,
                               &(Error){0}) > 0;
        json_object_array_add(stays ? kept : dropped, json_object_get(attachment));
    }
    json_object *columns = CHANGES(SET(egress, policy), SET(secrets, kept), CLEAR(egress_origin));
    if (sandbox_amend(sandbox, columns, error) < 0)
        return -EIO;
    int r = egress_enforce(sandbox, error);
    return delete_rules(caller, sandbox, dropped, error) < 0 ? -EIO : r;
}

int e2b_network_update(Request *request, Error *error) {
    const Project *project = &request->caller.project;
    Sandbox *sandbox = request->sandbox;
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *defaults = NULL;
    AUTO_JSON json_object *access = json_empty();
    AUTO_JSON json_object *tokens = json_object_get(json_member(sandbox->row.e2b, "iam"));
    AUTO_EGRESS Egress egress = {.tokens = tokens};
    bool internet = true;

    if (request_json(request, &body, error) < 0)
        return -EINVAL;
    JSON_COPY(access, body, "allow_internet_access");
    json_object_object_del(body, "allow_internet_access");
    if (JSON_UNPACK(access, error, FIELD_BOOLEAN("allow_internet_access", &internet, OPTIONAL)) <
            0 ||
        e2b_check(sandbox, error) < 0 ||
        db_project_e2b_defaults(project->id, &defaults, error) < 0 ||
        e2b_network_parse(&request->caller, defaults, body, internet, sandbox, &egress, error) < 0)
        return -EINVAL;
    return respond_done(request, e2b_network_apply(&request->caller, sandbox, &egress, error));
}
