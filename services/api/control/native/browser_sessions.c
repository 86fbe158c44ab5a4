/* Opens a browser's session, from a link that works once or from a login at the provider. */
#include "services/api/control/native/native.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/revocation.h"
#include "services/api/store/logins.h"
#include "services/api/wire/session.h"

#define LINK_SECONDS 300
#define SESSION_SECONDS (12 * INT64_C(3600))
#define TICKET_BYTES 32
#define TICKET_LENGTH (2 * (int64_t)TICKET_BYTES)

_Static_assert(TICKET_LENGTH != KEY_LENGTH, "one column has both, and neither is the other");

int route_session_link(Request *request, Error *error) {
    const Caller *caller = &request->caller;
    uint8_t secret[TICKET_BYTES];
    char ticket[TICKET_LENGTH + 1];
    char digest[DIGEST_TEXT_SIZE];
    json_object *link = NULL;
    char id[ID_SIZE];

    if (*caller->session_of || caller->is_root)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only an API key or a login makes a link to the console");
    id_generate(id);
    random_bytes(secret, sizeof(secret));
    hex_encode(secret, sizeof(secret), ticket);
    digest_text(ticket, digest);
    int r = db_session_link(id, caller->key_id, digest, LINK_SECONDS, &link, error);
    /* It may have ended the key's oldest session. */
    keys_note_revocation();
    revocation_enforce();
    if (r < 0 || !link)
        return r < 0 ? r : ERROR_SET(error, ERR_UNAUTHENTICATED, "the API key has been revoked");
    action_note_text(request, "session", id);
    return respond_json(request, 201, CHANGE(link, {"ticket", json_str(ticket)}));
}

static int redeem(json_object *body, json_object **ret, Error *error) {
    char digest[DIGEST_TEXT_SIZE];
    const char *ticket = "";
    GeneratedKey key;

    if (JSON_UNPACK(body, error, FIELD_STRING("ticket", &ticket, REQUIRED, 1, 256)) < 0)
        return -EINVAL;
    digest_text(ticket, digest);
    key_generate(&key);
    if (strlen(ticket) == TICKET_LENGTH &&
        db_session_redeem(digest, &key, SESSION_SECONDS, ret, error) < 0)
        return -EIO;
    if (!*ret)
        return ERROR_SET(error, ERR_UNAUTHENTICATED,
                         "the link has been used, has expired or is not whole; `bulkhead console` "
                         "prints a new one");
    CHANGE(*ret, {"key", json_str(key.text)});
    return 0;
}

int route_session_open(Request *request, Error *error) {
    AUTO_JSON json_object *body = NULL;
    AUTO_JSON json_object *made = NULL;

    if (request_json(request, &body, error) < 0 ||
        (json_member(body, "handle") ? login_finish(request, body, &made, error)
                                     : redeem(body, &made, error)) < 0)
        return -EINVAL;
    if (!json_member(made, "key"))
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a session needs the provider's \"code\"");
    if (key_authenticate_anywhere(json_string(made, "key"), &request->caller, error) < 0)
        return -EACCES;

    SessionHalves halves = session_split(json_string(made, "key"));
    AUTO_FREE char *cookie =
        text_format(SESSION_COOKIE "=%s; Path=/; Secure; HttpOnly; SameSite=Strict", halves.cookie);
    json_object *session = JSON_PACK({"proof", json_str(halves.proof)});
    JSON_COPY(session, made, "expires_at");
    fields_add(&request->stream.outgoing, "Set-Cookie", cookie);
    action_note_text(request, "session", request->caller.key_id);
    return respond_json(request, 201, session);
}
