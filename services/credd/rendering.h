/* Turns a value into what a worker adds to a request, and what it masks in responses. */
#pragma once

#include "services/credd/binding.h"

/* Yields {"header", "value", "masks"}: the place to fill, its text, and each spelling in which an
 * echo of it would give the secret away. It also has the members of the binding's manner. */
json_object *binding_render(const Binding *binding, const char *secret);
/* The same for lines of printable ASCII that are only to be masked. */
json_object *mask_render(const char *text);
