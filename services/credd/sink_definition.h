/* Checks what an admin says about a sink. */
#pragma once

#include "libipc/fields.h"
#include "services/common/https_url.h"

/* Takes the definition as the API has it. Yields what anyone who reads the project may know: its
 * "type", "url", "format", "kinds", "header" and "has_token". A chat's token is its address, and
 * its "url" is only the host. */
int sink_definition_parse(json_object *definition, json_object **ret, Error *error);
/* Where such a sink's records go, as far as it shows. */
int sink_address(json_object *sink, HttpsUrl *ret, Error *error);
