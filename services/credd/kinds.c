/* The kinds of secret. credd's parent only looks at the form of a value. A worker parses it. */
#include "services/credd/kinds.h"

#include "services/common/buffer.h"
#include "services/common/https_url.h"
#include "services/credd/options.h"
#include "services/credd/rendering.h"

#define REFUSE(error, ...) ERROR_SET(error, ERR_INVALID_ARGUMENT, __VA_ARGS__)
#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

typedef struct Kind {
    const char *name;
    int (*check_options)(json_object *options, Error *error);
    int (*check_value)(const char *value, Error *error); /* NULL if it has none */
    const char *const *refused; /* the members that a binding may not have */
    const char *const *variables;
    Keeping keeping;
    const char *usual_url; /* at which its tokens are minted */
    const char *port;      /* the usual one, of a kind that logs in */
} Kind;

/* Values */

static int check_line(const char *value, Error *error) {
    return secret_check_value(value, false, error);
}

static int check_refresh(const char *value, Error *error) {
    AUTO_FREE char *token = must(strndup(value, strcspn(value, "\r\n")));
    const char *secret = value + strlen(token) + strspn(value + strlen(token), "\r\n");

    return check_line(token, error) < 0 || (*secret && check_line(secret, error) < 0)
               ? REFUSE(error,
                        "the value must be the refresh token and, on a second line, the client's "
                        "secret if it has one; each has %d to %d bytes of printable ASCII",
                        SECRET_VALUE_MIN, SECRET_VALUE_MAX)
               : 0;
}

static int check_key(const char *value, Error *error) {
    return strstr(value, "PRIVATE KEY-----")
               ? 0
               : REFUSE(error, "the value must be the whole file of a private key");
}

static int check_account(const char *value, Error *error) {
    return strstr(value, "\"client_email\"") && check_key(value, error) >= 0
               ? 0
               : REFUSE(error, "the value must be the JSON file of a service account's key");
}

static int check_certificate(const char *value, Error *error) {
    return strstr(value, "-----BEGIN CERTIFICATE-----") && check_key(value, error) >= 0
               ? 0
               : REFUSE(error, "the value must have a certificate and its private key, in PEM");
}

static int check_password(const char *value, Error *error) {
    return *value && strlen(value) <= KIB && !strpbrk(value, "\r\n")
               ? 0
               : REFUSE(error, "the value must be a password of one line and up to 1 KiB");
}

/* The table */

#define PLACES "header", "query", "form", "json", "only_placeholder"
/* A certificate and a login come before there is any request. */
#define OF_REQUESTS PLACES, "methods", "paths"

static const Kind kinds[] = {
    {KIND_HEADER, options_check_none, check_line, NAMES("commands")},
    {KIND_AWS, options_check_aws, check_line, NAMES(PLACES, "repository", "commands"),
     NAMES("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
     .usual_url = "https://sts.amazonaws.com/"},
    {KIND_CERTIFICATE, options_check_none, check_certificate,
     NAMES(OF_REQUESTS, "repository", "commands", "ask")},
    {KIND_OAUTH_CLIENT, options_check_oauth, check_line, NAMES("commands"), NULL, KEEPING_SHARED},
    {KIND_OAUTH_REFRESH, options_check_oauth, check_refresh, NAMES("commands"), NULL,
     KEEPING_SHARED},
    {KIND_GITHUB_APP, options_check_github, check_key, NAMES("commands"),
     NAMES("GH_TOKEN", "GITHUB_TOKEN"), KEEPING_LENT, GITHUB_API_URL},
    {KIND_GCP, options_check_gcp, check_account, NAMES("commands"),
     NAMES("CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_OAUTH_ACCESS_TOKEN"), KEEPING_SHARED,
     GOOGLE_TOKEN_URL},
    {KIND_IDENTITY, options_check_identity, NULL, NAMES("commands"), NULL, KEEPING_SIGNED},
    {KIND_SSH, options_check_ssh, check_key, NAMES(OF_REQUESTS, "remove"), .port = "22"},
    {KIND_POSTGRES, options_check_postgres, check_password,
     NAMES(OF_REQUESTS, "remove", "repository", "commands"), .port = "5432"},
};

const char *kind_of(json_object *entry) {
    return json_member(entry, "kind") ? json_string(entry, "kind") : KIND_HEADER;
}

/* One that is not known has nothing, not even a name. */
static const Kind *find(json_object *entry) {
    static const Kind unknown;

    for (const Kind *kind = kinds; kind < kinds + COUNT(kinds); kind++)
        if (streq(kind->name, kind_of(entry)))
            return kind;
    return &unknown;
}

static json_object *option(json_object *entry, const char *name) {
    return json_member(json_member(entry, "options"), name);
}

static bool assumes_role(json_object *entry) {
    return streq(kind_of(entry), KIND_AWS) && option(entry, "role_arn");
}

bool kind_is_keyless(json_object *entry) {
    return streq(kind_of(entry), KIND_IDENTITY) ||
           (assumes_role(entry) && !option(entry, "access_key_id"));
}

Keeping kind_keeping(json_object *entry) {
    if (assumes_role(entry))
        return kind_is_keyless(entry) ? KEEPING_SIGNED : KEEPING_SHARED;
    return find(entry)->keeping || !option(entry, "from") ? find(entry)->keeping : KEEPING_FETCHED;
}

bool kind_logs_in(json_object *entry) {
    return find(entry)->port;
}

const char *kind_token_url(json_object *entry) {
    json_object *url = option(entry, option(entry, "api_url") ? "api_url" : "token_url");

    return kind_keeping(entry) <= KEEPING_FETCHED ? NULL
           : url                                  ? json_object_get_string(url)
                                                  : find(entry)->usual_url;
}

/* Checking */

static int refuse_unknown(json_object *entry, Error *error) {
    AUTO_BUFFER Buffer names = {0};

    for (size_t i = 0; i < COUNT(kinds); i++)
        buffer_printf(&names, "%s%s", i ? ", " : "", kinds[i].name);
    return REFUSE(error, "there is no kind \"%.40s\"; there are %s", kind_of(entry),
                  buffer_text(&names));
}

/* The first of those members that one of the entry's bindings has, or NULL. */
static const char *find_member(json_object *entry, const char *const *names) {
    json_object *bindings = json_member(entry, "bindings");

    for (; names && *names; names++)
        for (size_t i = 0; i < json_object_array_length(bindings); i++)
            if (json_member(json_object_array_get_idx(bindings, i), *names))
                return *names;
    return NULL;
}

int kind_check_options(json_object *entry, Error *error) {
    AUTO_JSON json_object *own = json_empty();
    AUTO_JSON json_object *vault = json_empty();
    const Kind *kind = find(entry);

    if (!kind->name)
        return refuse_unknown(entry, error);
    json_merge(own, json_member(entry, "options"));
    JSON_COPY(vault, own, "from", "vault_url");
    json_object_object_del(own, "from");
    json_object_object_del(own, "vault_url");
    if (kind->check_options(own, error) < 0)
        return REFUSE(error, "a secret of the kind %s: %.600s", kind->name, error->message);
    if (json_object_object_length(vault) == 0)
        return 0;
    if (kind_is_keyless(entry) || streq(kind->name, KIND_OAUTH_REFRESH))
        return REFUSE(error, "this secret cannot come from Vault: %s",
                      kind_is_keyless(entry) ? "it has no value" : "its value changes with use");
    return options_check_vault(vault, error);
}

int kind_check_value(json_object *entry, const char *value, Error *error) {
    if (strlen(value) > SECRET_TEXT_MAX)
        return REFUSE(error, "a secret's value may have %d KiB", (int)(SECRET_TEXT_MAX / KIB));
    if (kind_is_keyless(entry))
        return *value ? REFUSE(error, "a secret that uses the sandbox's identity has no value") : 0;
    return find(entry)->check_value(value, error);
}

int kind_check_stored_value(json_object *entry, const char *value, Error *error) {
    if (!option(entry, "from"))
        return kind_check_value(entry, value, error);
    return check_line(value, error) < 0
               ? REFUSE(error, "with \"from\", the value must be a token for Vault, on one line")
               : 0;
}

int kind_check_bindings(json_object *entry, Error *error) {
    const char *refused = find_member(entry, find(entry)->refused);
    AUTO_BINDINGS Bindings bindings = {0};

    if (refused)
        return REFUSE(error, "the bindings of a secret of the kind %s cannot have \"%s\"",
                      kind_of(entry), refused);
    return json_member(entry, "kind") &&
                   (bindings_parse(json_member(entry, "bindings"), &bindings, error) < 0 ||
                    kind_adapt(entry, &bindings, error) < 0)
               ? -EINVAL
               : 0;
}

/* Using */

/* A login's one rule is for a whole connection. */
static int bind_connection(json_object *given, const char *port, Binding *binding, Error *error) {
    AUTO_JSON json_object *texts = json_array();
    Endpoint endpoint;

    if (!endpoint_parse(json_string(given, "host"), port, &endpoint))
        return REFUSE(error, "this kind is bound to one HOST or HOST:PORT, without a wildcard");
    AUTO_FREE char *text = text_format(strchr(endpoint.host, ':') ? "tcp://[%s]:%s" : "tcp://%s:%s",
                                       endpoint.host, endpoint.port);
    json_object_array_add(texts, json_str(text));
    JSON_COPY(binding->manner, given, "repository");
    rules_done(&binding->rules);
    return rules_add(&binding->rules, texts, error);
}

/* A certificate competes with other certificates, and with no header. So does a login. */
int kind_adapt(json_object *entry, Bindings *bindings, Error *error) {
    const char *port = find(entry)->port;

    for (size_t i = 0; (port || streq(kind_of(entry), KIND_CERTIFICATE)) && i < bindings->count;
         i++) {
        free(bindings->items[i].header);
        bindings->items[i].header = must(strdup(port ? PLACE_LOGIN : PLACE_CERTIFICATE));
        if (port && bind_connection(json_object_array_get_idx(json_member(entry, "bindings"), i),
                                    port, &bindings->items[i], error) < 0)
            return -EINVAL;
    }
    return 0;
}

static bool names_host(const Bindings *bindings, const char *host) {
    for (size_t i = 0; i < bindings->count; i++) {
        const Rule *rule = bindings->items[i].rules.items;
        if (rule->name && !rule->wildcard && streq(rule->name, host))
            return true;
    }
    return false;
}

/* AWS's own are told by the service in a signature, which worker/aws.c reads. */
void kind_list_issuers(json_object *entry, const Bindings *bindings, Rules *rules) {
    static const char *const of_google[] = {"iam.googleapis.com", "iamcredentials.googleapis.com",
                                            "oauth2.googleapis.com", "sts.googleapis.com"};
    const char *text = streq(kind_of(entry), KIND_AWS) ? NULL : kind_token_url(entry);
    AUTO_JSON json_object *texts = json_array();
    HttpsUrl url;

    if (!text || https_url_parse("", text, &url, &(Error){0}) < 0)
        return;
    AUTO_FREE char *path =
        https_url_below(&url, streq(kind_of(entry), KIND_GITHUB_APP) ? "/app/installations" : "");
    AUTO_FREE char *exact =
        text_format("POST https://%s%s", url.endpoint.authority, *path ? path : "/");
    AUTO_FREE char *below = text_format("%s/*", exact);
    json_object_array_add(texts, json_str(exact));
    if (*path)
        json_object_array_add(texts, json_str(below));
    for (size_t i = 0; streq(kind_of(entry), KIND_GCP) && i < COUNT(of_google); i++)
        if (!names_host(bindings, of_google[i]))
            json_object_array_add(texts, json_str(of_google[i]));
    rules_add(rules, texts, &(Error){0});
}

json_object *kind_variables(json_object *entry) {
    const Kind *kind = find(entry);
    json_object *own = json_member(entry, "variables");
    AUTO_JSON json_object *names = json_array();

    for (size_t i = 0; own && i < json_object_array_length(own); i++)
        json_object_array_add(names, json_object_get(json_object_array_get_idx(own, i)));
    for (const char *const *name = kind->variables; name && *name; name++)
        json_object_array_add(names, json_str(*name));
    return json_object_array_length(names) > 0 ? TAKE(names) : NULL;
}

/* A role's token is three words; see worker/errands/errand.h. */
static json_object *render_aws(json_object *entry, const Binding *binding, const char *value) {
    AUTO_FREE char *copy = must(strdup(value));
    char *rest = copy;
    const char *id = assumes_role(entry) ? strsep(&rest, " ")
                                         : json_object_get_string(option(entry, "access_key_id"));
    const char *secret = assumes_role(entry) ? strsep(&rest, " ") : value;
    json_object *rendered = binding_render(binding, secret);

    AUTO_JSON json_object *more =
        JSON_PACK({"value", json_str(secret)}, {"access_key_id", json_str(id)},
                  {"session_token", assumes_role(entry) ? json_str(rest) : NULL},
                  {"wildcard", binding->rules.items->wildcard ? json_boolean(true) : NULL});
    json_merge(rendered, more);
    if (assumes_role(entry))
        json_object_array_add(json_member(rendered, "masks"), json_str(rest));
    return rendered;
}

json_object *kind_render(json_object *entry, const Binding *binding, const char *value) {
    if (streq(kind_of(entry), KIND_CERTIFICATE))
        return JSON_PACK({"header", json_str(PLACE_CERTIFICATE)}, {"masks", json_array()});
    return streq(kind_of(entry), KIND_AWS) ? render_aws(entry, binding, value)
                                           : binding_render(binding, value);
}

bool kind_is_extended(json_object *entry) {
    return json_member(entry, "kind") || json_member(entry, "options") ||
           json_member(entry, "projects") || json_member(entry, "owner") ||
           find_member(entry, NAMES("query", "form", "json", "only_placeholder", "remove",
                                    "repository", "ask"));
}
