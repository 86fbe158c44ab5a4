/* E2B's header rules as secrets of the sandbox's own, one for each host and header. A rule grants
 * no access, and a secret does, so each is bound only to what the policy allows already. */
#include <ctype.h>

#include "services/api/control/e2b/e2b.h"
#include "services/api/control/sandbox/egress.h"
#include "services/common/egress/ruleset.h"
#include "services/common/secret.h"

#define PLACEHOLDER "${e2b."
#define SECRET_REFERENCE PLACEHOLDER "secrets."
#define TOKEN_REFERENCE PLACEHOLDER "identity.tokens."
#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)

static bool is_below(const char *name, const char *parent) {
    size_t length = strlen(name);

    return length > strlen(parent) && name[length - strlen(parent) - 1] == '.' &&
           streq(name + length - strlen(parent), parent);
}

/* Whether the first stands for all that the second does. Either may be *.DOMAIN. */
static bool includes(const char *outer, const char *inner) {
    return streq(outer, inner) || (after_prefix(outer, "*.") && is_below(inner, outer + 2));
}

static void add_parts(json_object *parts, json_object *policy, json_object *allow,
                      const char *host) {
    for (size_t i = 0; i < json_length(allow); i++) {
        const char *part = json_object_get_string(json_object_array_get_idx(allow, i));
        if (includes(host, part) && !strpbrk(part, " /:") && policy_covers(policy, part, 443))
            json_object_object_add(parts, part, json_str(part));
    }
}

/* The host itself, or else the parts of a wildcard that the policy lists. */
static json_object *bindings_for(json_object *policy, const char *host, const char *header) {
    AUTO_JSON json_object *parts = json_empty();
    json_object *bindings = json_array();

    if (policy_covers(policy, host, 443)) {
        json_object_object_add(parts, host, json_str(host));
    } else {
        add_parts(parts, policy, json_member(policy, "allow"), host);
        add_parts(parts, policy, json_member(json_member(policy, "within"), "allow"), host);
    }
    json_object_object_foreach (parts, part, text) {
        (void)part;
        json_object_array_add(
            bindings, JSON_PACK({"host", json_object_get(text)}, {"header", json_str(header)}));
    }
    return bindings;
}

/* Whether the program has left the host open, or some of what it stands for. */
static bool options_allow(const Egress *egress, const char *host) {
    AUTO_JSON json_object *options = policy_without_limit(egress->policy);
    AUTO_JSON json_object *bindings = egress->stated ? bindings_for(options, host, "") : NULL;

    return !bindings || json_length(bindings) > 0;
}

/* A short value, such as "true", would be masked in all sorts of responses. So it is only if its
 * header looks like a credential's. */
static bool goes_unmasked(const char *header, const char *value, bool has_scheme) {
    static const char *const signs[] = {"auth", "key",    "token",  "secret",
                                        "pass", "cookie", "session"};
    bool credential = has_scheme;

    for (size_t i = 0; i < COUNT(signs); i++)
        credential |= strcasestr(header, signs[i]) != NULL;
    return credential ? strlen(value) < SECRET_VALUE_MIN : strlen(value) <= SECRET_UNMASKED_MAX;
}

static int use_identity(json_object *token, const char *name, json_object *secret, Error *error) {
    json_object *plain = json_member(secret, "plain");

    if (!token)
        return REFUSE(error, "a rule refers to the token \"%.128s\", which is not in \"iam\"",
                      name);
    json_object_object_add(plain, "kind", json_str(KIND_IDENTITY));
    json_object_object_add(plain, "options",
                           JSON_PACK({"audience", json_str(json_string(token, "audience"))}));
    json_object_object_add(secret, "traits", JSON_PACK({"conceals", json_boolean(true)}));
    return 0;
}

static int use_secret(const Caller *caller, char *name, json_object *secret, Error *error) {
    AUTO_JSON json_object *found = NULL;

    for (char *at = name; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    if (name_check("secret", name, error) < 0 || e2b_secret_find(caller, name, &found, error) < 0)
        return -EINVAL;
    if (!found)
        return REFUSE(error, "a rule refers to the secret \"%s\", which the project does not have",
                      name);
    bool unbound = json_length(json_member(found, "bindings")) == 0;
    json_object_object_add(
        secret, "traits",
        JSON_PACK({"source", json_str(name)}, {"first_use", unbound ? json_array() : NULL}));
    return 0;
}

/* What a rule may refer to. */
typedef struct Sources {
    const Caller *caller;
    json_object *tokens;
} Sources;

/* Splits a header's value into a template and what fills it. Yields the first, allocated. */
static int split_value(Sources sources, const char *header, const char *value, json_object *secret,
                       char **ret, Error *error) {
    const char *mark = strstr(value, PLACEHOLDER);

    if (!mark) {
        /* A server that echoes a token does so without its scheme. */
        size_t scheme = secret_scheme_length(value);
        json_object_object_add(json_member(secret, "plain"), "value", json_str(value + scheme));
        if (goes_unmasked(header, value + scheme, scheme > 0))
            json_object_object_add(secret, "traits", JSON_PACK({"unmasked", json_boolean(true)}));
        *ret = text_format("%.*s{}", (int)scheme, value);
        return 0;
    }

    const char *token = after_prefix(mark, TOKEN_REFERENCE);
    const char *start = token ? token : after_prefix(mark, SECRET_REFERENCE);
    const char *end = start ? strchr(start, '}') : NULL;
    if (!end || strstr(end, PLACEHOLDER))
        return UNSUPPORTED(error, "anything but one secret or one token in a header's value");
    AUTO_FREE char *name = must(strndup(start, (size_t)(end - start)));
    if ((token ? use_identity(json_member(sources.tokens, name), name, secret, error)
               : use_secret(sources.caller, name, secret, error)) < 0)
        return -EINVAL;
    *ret = text_format("%.*s{}%s", (int)(mark - value), value, end + 1);
    return 0;
}

/* Merges a host's rules into one object of headers, in which a later one replaces an earlier. */
static int gather(const char *host, json_object *rules, json_object *headers, Error *error) {
    if (!json_object_is_type(rules, json_type_array))
        return REFUSE(error, "the rules for %.200s must be an array", host);
    for (size_t i = 0; i < json_length(rules); i++) {
        json_object *transform = NULL;
        json_object *given = NULL;
        if (JSON_UNPACK(json_object_array_get_idx(rules, i), error,
                        FIELD_OBJECT("transform", &transform, OPTIONAL, 0, 8)) < 0 ||
            (transform &&
             JSON_UNPACK(transform, error,
                         FIELD_OBJECT("headers", &given, OPTIONAL, 0, SECRETS_ATTACHED_MAX)) < 0))
            return -EINVAL;
        json_merge(headers, given);
    }
    return 0;
}

static int add_host(const Caller *caller, json_object *policy, const char *host,
                    json_object *headers, Egress *egress, Error *error) {
    json_object *shown = json_empty();
    json_object *rules = json_array_of(JSON_PACK({"transform", JSON_PACK({"headers", shown})}));

    json_object_object_add(json_member(egress->shown, "rules"), host, rules);
    json_object_object_foreach (headers, name, value) {
        AUTO_JSON json_object *secret = JSON_PACK({"plain", json_empty()});
        const char *text = json_string(headers, name);
        AUTO_FREE char *template = NULL;

        if (!json_object_is_type(value, json_type_string) || strlen(text) > SECRET_VALUE_MAX ||
            strchr(name, ':'))
            return REFUSE(error, "the header %.64s must have a string of up to %d bytes", name,
                          SECRET_VALUE_MAX);
        if (split_value((Sources){caller, egress->tokens}, name, text, secret, &template, error) <
            0)
            return -EINVAL;
        bool harmless =
            strstr(text, PLACEHOLDER) && streq(template + secret_scheme_length(template), "{}");
        json_object_object_add(shown, name, json_str(harmless ? text : "(not shown)"));

        AUTO_FREE char *line = text_format("%s: %s", name, template);
        json_object *bindings = bindings_for(policy, host, line);
        json_object_object_add(json_member(secret, "plain"), "bindings", bindings);
        if (json_length(bindings) > 0)
            json_object_array_add(egress->headers, TAKE(secret));
        /* A program knows what its own options forbid, and not what the project's policy does. */
        else if (egress->limit && options_allow(egress, host))
            return REFUSE(error,
                          "the rule for %s needs all of that host over HTTPS, which the sandbox's "
                          "policy, or the project's default, does not allow",
                          host);
    }
    return 0;
}

/* With E2B the narrowest rule alone applies. Here each header's narrowest does, which comes to the
 * same only if the narrower rule sets all that the wider one does. */
static int check_overlap(json_object *hosts, const char *narrow, Error *error) {
    json_object_object_foreach (hosts, wide, headers) {
        json_object_object_foreach (headers, name, unused) {
            (void)unused;
            if (includes(wide, narrow) && !json_member(json_member(hosts, narrow), name))
                return REFUSE(error,
                              "Bulkhead does not support a rule for %s that lacks the header %.64s "
                              "of the rule for %s",
                              narrow, name, wide);
        }
    }
    return 0;
}

/* An unbound secret is bound once, so to all that these rules use it for. */
static void gather_first_use(json_object *headers, json_object *traits) {
    json_object *first_use = json_member(traits, "first_use");

    for (size_t i = 0; first_use && i < json_length(headers); i++) {
        json_object *other = json_object_array_get_idx(headers, i);
        if (streq(json_string(json_member(other, "traits"), "source"),
                  json_string(traits, "source")))
            json_extend(first_use, json_member(json_member(other, "plain"), "bindings"));
    }
}

static int narrowest_first(const void *a, const void *b) {
    const char *first = *(char *const *)a;
    const char *second = *(char *const *)b;

    return (*first == '*') != (*second == '*') ? (*first == '*') - (*second == '*')
                                               : (int)strlen(second) - (int)strlen(first);
}

int e2b_rules_parse(const Caller *caller, json_object *rules, Egress *egress, Error *error) {
    AUTO_JSON json_object *hosts = json_empty();
    AUTO_JSON json_object *expanded = NULL;
    AUTO_STRINGS Strings names = {0};

    if (!rules || json_object_object_length(rules) == 0)
        return 0;
    if (egress_preview(&(Access){caller->project.id, NULL, egress->policy}, &expanded, error) < 0)
        return -EINVAL;
    json_object_object_foreach (rules, key, list) {
        AUTO_RULE Rule rule = {0};
        if (rule_parse(key, &rule, error) < 0)
            return -EINVAL;
        if (!rule.name || strpbrk(rule.text, " /:") || json_member(hosts, rule.text))
            return REFUSE(
                error, "each of \"rules\" must be for another domain or *.domain, not \"%.200s\"",
                key);
        STRINGS_ADD(&names, rule.text);
        json_object_object_add(hosts, rule.text, json_empty());
        if (gather(key, list, json_member(hosts, rule.text), error) < 0)
            return -EINVAL;
    }

    if (names.items)
        qsort(names.items, names.count, sizeof(*names.items), narrowest_first);
    json_object_object_add(egress->shown, "rules", json_empty());
    for (size_t i = 0; names.items && i < names.count; i++)
        if (check_overlap(hosts, names.items[i], error) < 0 ||
            add_host(caller, json_member(expanded, "policy"), names.items[i],
                     json_member(hosts, names.items[i]), egress, error) < 0)
            return -EINVAL;
    if (json_length(egress->headers) + json_length(egress->secrets) > SECRETS_ATTACHED_MAX)
        return REFUSE(
            error,
            "a sandbox's rules may set %d headers in all, less the project's default secrets",
            SECRETS_ATTACHED_MAX);
    for (size_t i = 0; i < json_length(egress->headers); i++)
        gather_first_use(egress->headers,
                         json_member(json_object_array_get_idx(egress->headers, i), "traits"));
    return 0;
}
