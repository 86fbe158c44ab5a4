/* Takes a browser's session for a key, if the API's own page has sent the request. */
#pragma once

#include "services/api/front/client.h"

/* For a route of the native API. It sets the parameters' "key", unless they have one. */
int session_cookie_admit(const HttpRequest *request, const char *method, json_object *params,
                         Error *error);
