/* Adds secrets to a request: to its head at once, and to its body once enough of that has come. */
#pragma once

#include "libipc/fields.h"
#include "services/common/relay/relay.h"

/* Takes an array of values, as worker.h describes them, and forwards or refuses the exchange. */
void injection_begin(Exchange *exchange, json_object *values, Upstream *upstream);
/* The relay's hook `rewrite`. */
int injection_rewrite(Exchange *exchange, size_t added, Error *error);
void injection_end(Exchange *exchange);
