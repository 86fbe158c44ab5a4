/* Gets and revokes the token of a GitHub App's installation. */
#include "services/credd/worker/errands/errand.h"
#include "services/credd/worker/errands/jwt.h"

/* GitHub allows ten minutes. */
#define ASSERTION_SECONDS 300
#define FIELDS                                                                                     \
    "Accept: application/vnd.github+json\r\nX-GitHub-Api-Version: 2022-11-28\r\n"                  \
    "Authorization: Bearer %s\r\n"

static const char *cause_of(int status) {
    switch (status) {
    case 401:
        return "the private key is not that app's, or this host's clock is wrong";
    case 403:
        return "the installation is suspended, or the app has used up its requests";
    case 404:
        return "the app has no such installation";
    case 422:
        return "the installation lacks one of the repositories or permissions";
    default:
        return NULL;
    }
}

/* GitHub takes the repositories without their owner, which is the installation's. */
static json_object *describe_reach(json_object *options) {
    json_object *repositories = json_member(options, "repositories");
    json_object *permissions = json_member(options, "permissions");
    json_object *names = json_array();

    for (size_t i = 0; i < json_object_array_length(repositories); i++) {
        const char *path = json_object_get_string(json_object_array_get_idx(repositories, i));
        json_object_array_add(names, json_str(strchr(path, '/') + 1));
    }
    return JSON_PACK({"repositories", names}, {"permissions", json_object_get(permissions)});
}

int github_mint(Errand *errand, Error *error) {
    AUTO_JSON json_object *claims =
        JSON_PACK({"iss", json_str(json_string(errand->options, "app_id"))});
    AUTO_JSON json_object *reach = describe_reach(errand->options);
    AUTO_FREE char *path = text_format("/app/installations/%s/access_tokens",
                                       json_string(errand->options, "installation"));
    AUTO_FREE char *target = https_url_below(&errand->url, path);
    AUTO_FREE char *assertion = NULL;

    if (jwt_sign(errand->value, NULL, claims, ASSERTION_SECONDS, &assertion, error) < 0)
        return -EINVAL;
    AUTO_FREE char *fields = text_format(FIELDS, assertion);
    int status = errand_ask(
        errand, &(ErrandRequest){"POST", target, fields, "application/json", json_text(reach)},
        error);
    if (status != 201)
        return status < 0 ? status : errand_refused(status, cause_of(status), error);
    return errand_yield_until(errand, json_string(errand->json, "token"),
                              json_string(errand->json, "expires_at"), error);
}

/* With 401, the token has ended already. */
int github_revoke(Errand *errand, Error *error) {
    AUTO_FREE char *target = https_url_below(&errand->url, "/installation/token");
    AUTO_FREE char *fields = text_format(FIELDS, errand->value);

    int status = errand_ask(errand, &(ErrandRequest){"DELETE", target, fields}, error);
    return status < 0 || status == 204 || status == 401 ? MIN_OF(status, 0)
                                                        : errand_refused(status, NULL, error);
}
