/* A sandbox's attachments. Each pins one secret by its id, and stands for no other once that secret
 * has gone. */
#pragma once

#include "services/credd/secrets.h"

typedef struct Pin {
    char name[NAME_LENGTH_MAX + 1];
    char id[ID_SIZE];
    char scope[sizeof("organisation")]; /* empty if there never was such a secret */
    char user[NAME_LENGTH_MAX + 1];     /* whose secret it is or refers to, or empty */
    /* Where its secret came before a later attachment's for the same header. The later one is not
     * used there even after this one has been narrowed or removed. These have no templates. */
    Bindings *reserved;
} Pin;

typedef struct Pins {
    Pin items[SECRETS_ATTACHED_MAX];
    size_t count;
} Pins;

/* Takes an array of names or {"name", "scope", "id", "user", "reserved"}. One without an id is
 * pinned to the secret in the nearest scope, and only the scope's own user counts for that. The
 * pins need pins_done() even after a failure. */
int pins_parse(const Scope *scope, json_object *attachments, Pins *pins, Error *error);
/* Adds what is reserved for those whose secrets compete with later ones. */
void pins_reserve(const Scope *scope, Pins *pins);
/* In the form that pins_parse() takes, with the "variables" that get a placeholder, and with the
 * lines for a guest's "known_hosts". */
json_object *pins_describe(const Scope *scope, const Pins *pins);
void pins_done(Pins *pins);

/* NULL if the secret has gone or, for the first, is no longer granted to the project. */
Secret *pin_secret(const Scope *scope, const Pin *pin);
Secret *pin_secret_to_mask(const Scope *scope, const Pin *pin);
/* Fails unless the attachment of that name has its secret. */
int pins_require(const Scope *scope, const Pins *pins, const char *name, Error *error);
/* Whether an attachment before that index has reserved the header for the attempt. */
bool pins_reserved_before(const Pins *pins, size_t index, const Attempt *attempt,
                          const char *header);
