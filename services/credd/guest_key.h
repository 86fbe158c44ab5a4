/* The host key that a guest is shown in an SSH server's place. It lets the guest's ssh connect
 * without a question. It opens nothing, so it is not wrapped, and a worker gets it unrecorded.
 *
 * It is on P-384, which few servers use, so that ssh does not take it for their key having changed.
 */
#pragma once

#include "services/credd/binding.h"

/* Adds "guest_key", which is {"private", "public"}, to a secret's entry. */
int guest_key_add(json_object *entry, Error *error);
/* The lines for a guest's known_hosts, or NULL for a secret of another kind. */
json_object *guest_key_known_hosts(json_object *entry, const Bindings *bindings);
