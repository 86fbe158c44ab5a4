/* Chooses the secret with which a worker logs in to SSH or PostgreSQL, and records its use. */
#pragma once

#include "services/credd/holder.h"

/* The first attached secret that logs in at that host and port, or NULL. */
Secret *login_find(const Holder *holder, const char *host, uint16_t port);
/* Takes what the guest wants, and yields the secret, both as worker/logins/broker.h has them. A
 * refusal is recorded, and has the code ERR_DENIED. With -EAGAIN the value is on its way. */
int login_decide(Petition *petition, uint16_t port, const char *kind, json_object *params,
                 json_object **ret, Error *error);
