/* A browser's session in a request. wire/session.h says why it has two halves. */
#include "services/api/front/session_cookie.h"

#include "services/api/wire/session.h"

/* Guests' pages are on the same site, so "same-site" is foreign too. */
static bool is_foreign(const HttpMessage *message) {
    const char *site = http_header(message, "Sec-Fetch-Site");
    const char *origin = http_header(message, "Origin");
    const char *host = http_header(message, "Host");

    if (site)
        return !streq(site, "same-origin");
    const char *name = origin ? strstr(origin, "://") : NULL;
    return origin && !(name && host && streq(name + 3, host));
}

static void find_cookie(const HttpMessage *message, char ret[static SESSION_HALF_SIZE]) {
    for (const char *at = http_header(message, "Cookie"); at && *at; at += strcspn(at, ";")) {
        at += strspn(at, "; ");
        const char *value = after_prefix(at, SESSION_COOKIE "=");
        if (value)
            text_copy(ret, SESSION_HALF_SIZE, value);
    }
}

int session_cookie_admit(const HttpRequest *request, const char *method, json_object *params,
                         Error *error) {
    const HttpMessage *message = &request->message;
    const char *proof = json_member(params, "key") ? NULL : http_header(message, SESSION_HEADER);
    char cookie[SESSION_HALF_SIZE] = "";
    char key[SESSION_KEY_SIZE];

    if ((proof || streq(method, "session.open")) && is_foreign(message))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only a page of the API's own origin may open or use a session");
    if (!proof)
        return 0;
    find_cookie(message, cookie);
    if (session_join(cookie, proof, key) < 0)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "the browser has not sent the session's cookie; log in again");
    json_object_object_add(params, "key", json_str(key));
    return 0;
}
