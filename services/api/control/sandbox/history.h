/* A guest's use of its CPUs, memory and disk over time, by its own account. The guest takes the
 * samples, and they are collected from there into the database. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"
#include "services/api/store/usage.h"

/* For a guest whose samples nobody is waiting for. */
#define COLLECT_PATIENCE (2 * SEC)

/* Does nothing unless the sandbox runs, and the guest may have new samples. With `present`, a guest
 * that has none is measured on the spot. */
int history_collect(Sandbox *sandbox, bool present, uint64_t patience, Error *error);
/* For a guest that is about to stop. */
void history_flush(Sandbox *sandbox);
/* Measures it on the spot, and stores nothing. */
int history_measure(Sandbox *sandbox, int64_t ret[static SAMPLE_FIELDS], Error *error);

/* Reads a sample as a worker yields it. Returns false if it is malformed, or later than now. */
bool sample_parse(json_object *given, int64_t now, int64_t ret[static SAMPLE_FIELDS]);
