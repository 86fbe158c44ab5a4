/* Tokens, each of which opens one thing on behalf of the API key that got it. */
#include "services/api/control/access/tokens.h"

#include "services/common/digest.h"

/* They go into the MAC and the audit record, so they never change. */
static const char *const names[] = {[TOKEN_SANDBOX] = "sandbox",
                                    [TOKEN_PORT] = "port",
                                    [TOKEN_LONG_ID] = "long_id",
                                    [TOKEN_VOLUME] = "volume",
                                    [TOKEN_UPLOAD] = "upload"};

TokenSubject token_subject(TokenKind kind, const SandboxRow *sandbox_record) {
    return (TokenSubject){kind, sandbox_record->project_id,
                          kind == TOKEN_PORT ? sandbox_record->port_token
                                             : sandbox_record->envd_token};
}

const char *token_derive(const Caller *caller, TokenSubject subject, char out[static TOKEN_SIZE]) {
    uint8_t mac[MAC_SIZE];

    /* Without either, the token would be the same for other keys or for other things. */
    if (!*caller->seed || !*subject.salt)
        abort();
    seed_mac(caller->seed, names[subject.kind], subject.salt, mac);
    memcpy(out, caller->key_id, KEY_TAG_LENGTH);
    id_encode(mac, TOKEN_LENGTH - KEY_TAG_LENGTH, out + KEY_TAG_LENGTH);
    return out;
}

const char *token_derive_long(const Caller *caller, TokenKind kind,
                              const SandboxRow *sandbox_record, char out[static LONG_ID_SIZE]) {
    text_copy(out, ID_SIZE, sandbox_record->id);
    out[ID_LENGTH] = LONG_ID_MARK;
    token_derive(caller, token_subject(kind, sandbox_record), out + ID_LENGTH + 1);
    return out;
}

typedef struct ShownToken {
    TokenSubject subject;
    char token[TOKEN_SIZE];
} ShownToken;

static bool has_derived(const Caller *key, const void *userdata) {
    const ShownToken *shown = userdata;
    char right[TOKEN_SIZE];

    return key->rights.role >= ROLE_USER &&
           secret_equals(shown->token, token_derive(key, shown->subject, right));
}

int token_admit(TokenSubject subject, const char *text, Caller *ret, Error *error) {
    /* The salt's owner may be replaced during the wait. */
    AUTO_FREE char *salt = must(strdup(subject.salt));
    ShownToken shown = {{subject.kind, subject.project_id, salt}};

    if (!text || !*salt || strcspn(text, "&;. ") != TOKEN_LENGTH)
        return false;
    TEXT_COPY(shown.token, text);
    int r = key_find_by_token(subject.project_id, shown.token, has_derived, &shown, ret, error);
    if (r > 0)
        ret->token = names[subject.kind];
    return r;
}
