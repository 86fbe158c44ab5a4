/* Checks a request's credential against its method's audience. */
#include "services/api/control/requests/credentials.h"

#include "services/api/control/access/tickets.h"
#include "services/api/control/access/tokens.h"
#include "services/api/control/requests/actions.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/control/requests/signatures.h"
#include "services/api/control/space/readings.h"
#include "services/api/store/disks.h"
#include "services/api/wire/ports.h"
#include "services/common/clock.h"

#define UNAUTHENTICATED(error, ...) ERROR_SET(error, ERR_UNAUTHENTICATED, __VA_ARGS__)

/* Keys */

static int authenticate(Request *request, Role least, Error *error) {
    const Caller *caller = &request->caller;

    if (!request->shown.key)
        return UNAUTHENTICATED(
            error, "send an API key, as \"Authorization: Bearer KEY\"; `bulkhead env` prints one");
    if ((request->method->subject == ABOUT_CALLER && !request->shown.project
             ? key_authenticate_anywhere(request->shown.key, &request->caller, error)
             : key_authenticate(request->shown.key, request->shown.project, &request->caller,
                                error)) < 0)
        return -EACCES;
    if (caller->rights.role < least)
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "this needs a key with the role %s, not %s",
                         rights_name((Rights){least}), rights_name(caller->rights));
    /* Root has to get in when the project has used up its share. */
    return request_claim(request, caller->is_root ? HOST_OWNED : caller->project.id, true, error);
}

static Role least_role(Audience audience) {
    return audience == FOR_ADMINS                                  ? ROLE_ADMIN
           : audience == FOR_PROJECT_ADMINS                        ? ROLE_PROJECT_ADMIN
           : audience == FOR_AUDITORS || audience == FOR_OPERATORS ? ROLE_AUDITOR
                                                                   : ROLE_USER;
}

static bool is_signed(const Request *request) {
    return request->method->audience == FOR_SIGNED_URLS &&
           json_member(request->shown.query, "signature");
}

int access_check_key(Request *request, Error *error) {
    Audience audience = request->method->audience;

    if (is_signed(request)) {
        int r = signer_find(request, error);
        TEXT_COPY(request->signed_id, request->signer);
        request->ids[0] = request->signed_id;
        return r;
    }
    if (audience == FOR_ANYONE || audience > FOR_OPERATORS)
        return 0;
    int r = authenticate(request, least_role(audience), error);
    if (r >= 0 && audience == FOR_OPERATORS &&
        !streq(request->caller.project.organisation, ROOT_ORGANISATION))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "this is about the whole host, so it needs a key of the organisation "
                         "\"" ROOT_ORGANISATION "\"");
    return r;
}

static int find_own_sandbox(Request *request, Error *error) {
    Audience audience = request->method->audience;
    Need need = audience == FOR_AUDITORS                                     ? NEED_SEE
                : audience == FOR_STOPPERS || audience == FOR_PROJECT_ADMINS ? NEED_STOP
                : audience == FOR_OWNERS                                     ? NEED_DELETE
                                                                             : NEED_USE;

    return request_sandbox(request, request->ids[0], need, &request->sandbox, error);
}

int request_project(const Request *request, const char *name, Project *ret, Error *error) {
    const Caller *caller = &request->caller;

    if (!streq(name, caller->project.name) &&
        (request->shown.reads ? !caller->rights.wide : caller->rights.role != ROLE_ADMIN))
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "only an admin of the organisation %s another project's settings",
                         request->shown.reads ? "sees" : "changes");
    return project_find_by_name(caller->project.organisation, name, ret, error);
}

/* Tokens */

static bool has_expired(const Link *link) {
    return link->expiry && link->expiry <= time_now();
}

/* A token opens no more than its key does at the time. */
static int admit_key(Request *request, Caller *key, const Sandbox *sandbox, Error *error) {
    int r = request_token_opens(request, key, sandbox, error);

    if (r > 0)
        request->caller = *key;
    return r;
}

/* The terms of one that has expired are kept too, for the refusal. */
static int admit_link(Request *request, const Sandbox *sandbox, const char *text, Error *error) {
    Caller caller;

    int r = link_admit(&sandbox->row, text, &caller, &request->link, error);
    if (r <= 0 || has_expired(&request->link))
        return MIN_OF(r, 0);
    return admit_key(request, &caller, sandbox, error);
}

/* Returns whether the text, which may be NULL, is such a token of the sandbox. None opens one that
 * is in quarantine. */
static int opens(Request *request, const Sandbox *sandbox, TokenKind kind, const char *text,
                 Error *error) {
    Caller caller;

    if (!sandbox || !sandbox->project_id || sandbox_is_quarantined(sandbox))
        return false;
    if (kind == TOKEN_PORT)
        return admit_link(request, sandbox, text, error);
    if (kind == TOKEN_SANDBOX)
        text = text && after_prefix(text, sandbox->machine.id) ? long_id_token(text) : NULL;
    int r = token_admit(token_subject(kind, &sandbox->row), text, &caller, error);
    return r > 0 ? admit_key(request, &caller, sandbox, error) : r;
}

static const char *port_token(const Request *request, size_t index) {
    json_object *tokens = request->shown.port_tokens;

    return tokens ? json_object_get_string(json_object_array_get_idx(tokens, index)) : NULL;
}

static int refuse_port(const Request *request, Error *error) {
    if (has_expired(&request->link))
        return UNAUTHENTICATED(error, "this link has expired; `bulkhead url` prints a new one");
    return UNAUTHENTICATED(error,
                           "a sandbox's port needs an API key, or the port token of a key that is "
                           "still good; `bulkhead url` prints an address with one, whose page "
                           "calls other ports with credentials: \"include\"");
}

static int admit_to_port(Request *request, Sandbox *sandbox, Error *error) {
    int r = false;

    for (size_t i = 0; r == 0 && port_token(request, i); i++) {
        r = opens(request, sandbox, TOKEN_PORT, port_token(request, i), error);
        request->sets_cookie = r > 0 && i == 0 && request->shown.wants_page;
    }
    if (r == 0 && authenticate(request, ROLE_USER, error) >= 0) {
        request->link = (Link){0};
        return find_own_sandbox(request, error);
    }
    if (r <= 0)
        return r == 0 && error_is(error, ERR_UNAUTHENTICATED) ? refuse_port(request, error)
                                                              : -EACCES;
    request->sandbox = sandbox_ref(sandbox);
    if (request->shown.port == INTERPRETER_PORT)
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "port %d is the code interpreter's, so it needs an API key",
                         INTERPRETER_PORT);
    return 0;
}

/* E2B's sandbox plane */

/* The sandbox may be NULL. */
static bool envd_takes_requests(const Sandbox *sandbox) {
    return sandbox && !sandbox->removed &&
           (sandbox->state == STATE_RUNNING || sandbox->state == STATE_REBOOTING ||
            (state_is_asleep(sandbox->state) && sandbox->row.auto_wake &&
             !streq(sandbox->row.reason, PAUSED_WITHOUT_MEMORY)));
}

/* By the words "was not found" the SDKs know that a sandbox has gone. */
int envd_refuse(const Sandbox *sandbox, Error *error) {
    return ERROR_SET(error, ERR_SANDBOX_GONE, "%s",
                     sandbox && sandbox->state == STATE_FAILED
                         ? "The sandbox has failed; connect to it to boot it from its disk"
                         : "The sandbox was not found");
}

bool envd_is_public(const SandboxRow *record) {
    return json_flag(record->e2b, "public");
}

/* NULL unless the E2B API has created it or connected to it. A request for one in quarantine goes
 * into that sandbox's records, and finds nothing. */
static Sandbox *of_envd(Request *request, Sandbox *sandbox) {
    if (sandbox && sandbox_is_quarantined(sandbox))
        action_about(request, sandbox);
    return sandbox && sandbox->row.e2b && !sandbox_is_quarantined(sandbox) ? sandbox : NULL;
}

/* A long id is in every address of a public port, so it must not open the interpreter. */
static int admit_to_e2b_port(Request *request, Sandbox *named, Error *error) {
    const Shown *shown = &request->shown;
    bool guarded = shown->port == INTERPRETER_PORT;

    /* Without one of E2B's credentials, it may be a browser that wants a native sandbox's port. */
    request->fails_natively = shown->by_host && !shown->long_id && !port_token(request, 0) &&
                              (!named || !named->row.e2b || sandbox_is_quarantined(named));
    if (request->fails_natively)
        return refuse_port(request, error);
    Sandbox *sandbox = of_envd(request, named);
    if (!envd_takes_requests(sandbox))
        return envd_refuse(sandbox, error);
    request->sandbox = sandbox_ref(sandbox);
    action_note(request, "port", json_int(shown->port));

    int r = guarded ? opens(request, sandbox, TOKEN_SANDBOX, shown->token, error) : false;
    request->only_contexts = guarded && r == 0;
    if (r == 0 && (!guarded || shown->about_contexts))
        r = opens(request, sandbox, TOKEN_PORT, port_token(request, 0), error);
    if (r == 0 && !guarded && envd_is_public(&sandbox->row))
        r = opens(request, sandbox, TOKEN_LONG_ID, shown->long_id, error);
    if (r != 0)
        return r;
    if (guarded)
        return UNAUTHENTICATED(error,
                               "the code interpreter's port needs the sandbox's X-Access-Token");
    return ERROR_SET(error, ERR_PERMISSION_DENIED,
                     "the sandbox's ports need %sits token, in e2b-traffic-access-token",
                     envd_is_public(&sandbox->row)
                         ? "the address that get_host gives to an API key that is still good, or "
                         : "");
}

static int admit_to_envd(Request *request, Sandbox *sandbox, Error *error) {
    const char *expiry = json_string(request->shown.query, "signature_expiration");
    const char *token = is_signed(request) ? request->signer : request->shown.token;

    if (request->shown.bad_query)
        return request_query(request, &(json_object *){NULL}, error);
    if (!sandbox && token && !is_signed(request))
        return envd_refuse(NULL, error);
    int r = opens(request, sandbox, TOKEN_SANDBOX, token, error);
    if (r <= 0)
        return r < 0 ? r
                     : UNAUTHENTICATED(error, "%s",
                                       is_signed(request)
                                           ? "invalid signature"
                                           : "X-Access-Token is missing or is not this sandbox's, "
                                             "or the API key that got it has ended");
    request->sandbox = sandbox_ref(sandbox);
    if (is_signed(request)) {
        request->caller.token = "signed_url";
        if (*expiry && strtoull(expiry, NULL, 10) < time_now() / SEC)
            return UNAUTHENTICATED(error, "signature is already expired");
    }
    return envd_takes_requests(sandbox) ? 0 : envd_refuse(sandbox, error);
}

static int admit_probe(Request *request, Sandbox *sandbox, Error *error) {
    int r = admit_to_envd(request, sandbox, error);

    if (r >= 0 || !error_is(error, ERR_UNAUTHENTICATED))
        return r;
    action_record(request, 401);
    return envd_refuse(NULL, error);
}

static int admit_to_volume(Request *request, Error *error) {
    AUTO_ROW DiskRow row = {0};

    if (db_volume_get_token(request->ids[0], &row, error) < 0)
        return -EIO;
    int r = token_admit(volume_token_subject(&row), request->shown.key, &request->caller, error);
    return r != 0 ? r
                  : UNAUTHENTICATED(error, "there is no such volume, the token is not its own, or "
                                           "the API key that got the token has ended");
}

/* The whole */

static int check(Request *request, Error *error) {
    const Method *method = request->method;
    Sandbox *known = method_names_sandbox(method) ? sandbox_peek(request->ids[0]) : NULL;
    AUTO_SANDBOX Sandbox *named = known ? sandbox_ref(known) : NULL;

    switch (method->audience) {
    case FOR_ANYONE:
    case FOR_AUDITORS:
    case FOR_USERS:
    case FOR_STOPPERS:
    case FOR_OWNERS:
    case FOR_PROJECT_ADMINS:
    case FOR_ADMINS:
    case FOR_OPERATORS:
        return method->subject == ABOUT_SANDBOX || method->subject == ABOUT_GUEST
                   ? find_own_sandbox(request, error)
                   : 0;
    case FOR_PORT_TOKENS:
        return admit_to_port(request, named, error);
    case FOR_E2B_PORT_TOKENS:
        return admit_to_e2b_port(request, named, error);
    case FOR_SANDBOX_TOKENS:
    case FOR_SIGNED_URLS:
        return admit_to_envd(request, of_envd(request, named), error);
    case FOR_SANDBOX_PROBES:
        return admit_probe(request, of_envd(request, named), error);
    case FOR_VOLUME_TOKENS:
        return admit_to_volume(request, error);
    case FOR_UPLOAD_TICKETS:
        return ticket_admit(request->ids[0], &request->caller, error);
    }
    abort();
}

int access_admit(Request *request, Error *error) {
    int r = check(request, error);

    if (request->sandbox)
        action_about(request, request->sandbox);
    return r < 0 || !request->caller.token
               ? r
               : request_claim(request, request->caller.project.id, false, error);
}

bool access_would_admit(Request *request) {
    const Caller before = request->caller;
    bool admits = check(request, &(Error){0}) >= 0;

    sandbox_unrefp(&request->sandbox);
    request->sandbox = NULL;
    request->caller = before;
    return admits;
}
