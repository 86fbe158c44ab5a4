/* The coding agents that `work` knows. */
#include "cli/work/agents.h"

#include "cli/base/output.h"

#define SET_IT "run `bulkhead secret set %s --service %s`, which asks for the key"

extern const char *const known_services[];

/* Each service is also the usual name of its secret, and the name of its profile. */
static const struct {
    const char *program, *service;
} agents[] = {{"claude", "anthropic"},
              {"codex", "openai"},
              {"opencode", "anthropic"},
              {"opencode", "openai"},
              {"opencode", "gemini"}};

bool agent_is_known(const char *program) {
    for (size_t i = 0; program && i < COUNT(agents); i++)
        if (streq(agents[i].program, program))
            return true;
    return false;
}

/* Of an array of names, or of objects that have one. */
static bool lists(json_object *array, const char *name) {
    for (size_t i = 0;
         json_object_is_type(array, json_type_array) && i < json_object_array_length(array); i++) {
        json_object *item = json_object_array_get_idx(array, i);
        if (streq(json_member(item, "name") ? json_string(item, "name")
                                            : json_object_get_string(item),
                  name))
            return true;
    }
    return false;
}

static int list_secrets(Api *api, json_object **ret, Error *error) {
    AUTO_JSON json_object *secrets = json_array();

    if (api_list(api, "/secrets", "secrets", secrets, error) < 0)
        return -EIO;
    /* Not every key may see these. */
    api_list(api, "/secrets?scope=organisation", "secrets", secrets, &(Error){0});
    *ret = TAKE(secrets);
    return 0;
}

/* With any secret, a variable or the service's profile, its user has seen to the login. */
static bool may_have_key(json_object *sandbox, const char *service) {
    AUTO_JSON json_object *services = json_tokener_parse(known_services[0]);
    AUTO_JSON json_object *attached = json_array();
    json_object *variable =
        json_object_array_get_idx(json_member(json_member(services, service), "variables"), 0);

    json_array_extend(attached, json_member(sandbox, "secrets"));
    return json_object_array_length(attached) > 0 ||
           json_member(json_member(sandbox, "env"), json_object_get_string(variable)) ||
           lists(json_member(json_member(sandbox, "egress"), "profiles"), service);
}

int agent_choose_secret(Api *api, const char *program, json_object *sandbox, const char **ret,
                        Error *error) {
    AUTO_JSON json_object *secrets = NULL;
    const char *first = NULL;
    bool provided = false;

    *ret = NULL;
    if (!agent_is_known(program))
        return 0;
    if (list_secrets(api, &secrets, error) < 0)
        return -EIO;
    for (size_t i = 0; i < COUNT(agents); i++) {
        const char *service = agents[i].service;
        if (!streq(agents[i].program, program))
            continue;
        if (lists(json_member(sandbox, "secrets"), service)) {
            *ret = NULL;
            return 0;
        }
        first = first ? first : service;
        provided |= may_have_key(sandbox, service);
        *ret = !*ret && lists(secrets, service) ? service : *ret;
    }
    return *ret || provided ? 0
                            : ERROR_SET(error, ERR_SECRET_NOT_FOUND, "%s needs a key; " SET_IT,
                                        program, first, first);
}

void agent_explain_missing(Api *api, json_object *sandbox, Error *error) {
    AUTO_JSON json_object *services = json_tokener_parse(known_services[0]);
    AUTO_JSON json_object *secrets = NULL;

    if (!error_is(error, ERR_SECRET_NOT_FOUND) || list_secrets(api, &secrets, &(Error){0}) < 0)
        return;
    json_object_object_foreach (services, name, service) {
        if (service && lists(json_member(sandbox, "secrets"), name) && !lists(secrets, name))
            error_format(error, error->code, "there is no secret %s; " SET_IT, name, name, name);
    }
}
