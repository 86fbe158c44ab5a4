/* Brings a sandbox's work into the repository's store of objects. It changes nothing else. */
#pragma once

#include "cli/base/arguments.h"
#include "cli/work/sending.h"

/* What `diff`, `pull` and `push` are about. */
typedef struct Exchange {
    Api api;
    Guest guest;
    Repository repository;
    /* For each module, once it has been received: two commits that are here with all their history.
     * Either is NULL if the sandbox, or the base, does not have that module. */
    char **states, **bases;
} Exchange;

int exchange_open(Exchange *exchange, const Arguments *arguments, Error *error);
int exchange_receive(Exchange *exchange, bool with_lfs, Error *error);
void exchange_done(Exchange *exchange);
#define AUTO_EXCHANGE CLEANUP(exchange_done)

/* Runs that script after state.sh. */
int exchange_run(const Exchange *exchange, const char *name, GuestRun run, Error *error);
/* Returns a new file, in place of the last one, beside the repository's objects. */
int exchange_open_file(const Exchange *exchange, Error *error);
