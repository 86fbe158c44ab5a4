/* The rule by which a CI job's OIDC token is traded for a key: {"issuer", "audience", "claims"}. */
#pragma once

#include "services/api/wire/json.h"

int trust_check(json_object *trust, Error *error);
/* Takes the claims of a token that has been verified, each as a string. */
int trust_match(json_object *trust, json_object *claims, Error *error);
