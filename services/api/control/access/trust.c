/* The rule by which a CI job's OIDC token is traded for a key. */
#include "services/api/control/access/trust.h"

#include "services/common/https_url.h"

#define CLAIMS_MAX 16
#define CLAIM_LENGTH_MAX 256

/* The length without the star that a pattern may end in. */
static size_t fixed_length(const char *pattern) {
    size_t length = strlen(pattern);

    return length - (length > 0 && pattern[length - 1] == '*');
}

/* Anyone can have a public issuer sign a token for any audience, so a claim has to say whose it is.
 */
int trust_check(json_object *trust, Error *error) {
    json_object *claims = NULL;
    const char *issuer = "";

    if (JSON_UNPACK(trust, error, FIELD_STRING("issuer", &issuer, REQUIRED, 1, HTTPS_URL_MAX),
                    FIELD_STRING("audience", &(const char *){NULL}, REQUIRED, 1, CLAIM_LENGTH_MAX),
                    FIELD_OBJECT("claims", &claims, REQUIRED, 1, CLAIMS_MAX)) < 0 ||
        https_url_parse("\"issuer\"", issuer, &(HttpsUrl){0}, error) < 0)
        return -EINVAL;
    json_object_object_foreach (claims, name, value) {
        const char *pattern = json_object_get_string(value);
        if (!json_object_is_type(value, json_type_string) || strlen(name) > CLAIM_LENGTH_MAX ||
            strlen(pattern) > CLAIM_LENGTH_MAX || fixed_length(pattern) == 0 ||
            strcspn(pattern, "*") < fixed_length(pattern))
            return ERROR_SET(
                error, ERR_INVALID_ARGUMENT,
                "the claim \"%.64s\" must be 1 to %d bytes of text, which may end in * "
                "and has no other",
                name, CLAIM_LENGTH_MAX);
    }
    return 0;
}

int trust_match(json_object *trust, json_object *claims, Error *error) {
    json_object_object_foreach (json_member(trust, "claims"), name, value) {
        const char *pattern = json_object_get_string(value);
        const char *given = json_string(claims, name);
        size_t length = fixed_length(pattern);

        if (strncmp(given, pattern, length) != 0 || (!pattern[length] && given[length]))
            return ERROR_SET(error, ERR_UNAUTHENTICATED,
                             "the token's claim \"%.64s\" is \"%.200s\", which the key's rule does "
                             "not take",
                             name, given);
    }
    return 0;
}
