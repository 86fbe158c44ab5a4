/* The errand that sends one batch of records to a sink. */
#pragma once

#include "services/credd/worker/errands/errand.h"

/* Takes the sink's "type", "url", "host", "format", its token as the "value", and any "field" that
 * carries it. The stream "records" has an array of items, as formats.h describes them. It succeeds
 * only once the server has them, and yields how many of them a collector has "rejected" for good.
 */
int sink_deliver(Errand *errand, int records, Error *error);
