/* Watches for decoys and for the end of the budget. A trip ends the worker, so nothing follows it.
 */
#include <stdarg.h>
#include <sys/mman.h>

#include "services/common/egress/decoys.h"
#include "services/gatewayd/worker/trip_file.h"
#include "services/gatewayd/worker/worker.h"

static TripFile *file;
static Decoys decoys;

static _Noreturn void stop(void) {
    relay_reset_all();
    _exit(EXIT_SUCCESS);
}

_Noreturn void trip(const char *format, ...) {
    va_list arguments;

    va_start(arguments, format);
    if (!*file->reason)
        vsnprintf(file->reason, sizeof(file->reason), format, arguments);
    va_end(arguments);
    stop();
}

void budget_spend(ssize_t size) {
    if (!regime.budget)
        return;
    if (size > 0 && size > regime.budget - file->sent) {
        worker_record_refusal("connection", NULL, 0, "the budget of bytes sent is used up");
        trip("it tried to send more than its budget of %lld bytes", (long long)regime.budget);
    }
    file->sent += size;
}

/* The decoy may be NULL. */
static void trip_for(const char *decoy, const char *kind, const char *host) {
    if (!decoy)
        return;
    worker_record_refusal(kind, host, 0, "it has a decoy in it");
    trip("it tried to send the decoy %s to %.200s", decoy, host);
}

void decoys_check_lookup(const char *name) {
    trip_for(decoys_find_in_name(&decoys, name), "lookup", name);
}

void decoys_check_head(const Exchange *exchange, const char *host) {
    const Fields *fields = &exchange->request.fields;

    trip_for(decoys_find(&decoys, exchange->target, strlen(exchange->target)), "request", host);
    trip_for(decoys_find(&decoys, fields->data, fields->size), "request", host);
}

void decoys_check_stream(Buffer *tail, const char *data, size_t size, const char *host) {
    trip_for(decoys_find_in_stream(&decoys, tail, data, size), "connection", host);
}

void tripwires_enforce(json_object *policy, int fd) {
    static const RelayWatcher watcher = {budget_spend, request_watch_body};

    if (regime.has_tripwires && !file)
        file = mmap(NULL, sizeof(*file), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    /* An earlier worker may have tripped since the parent gave these orders. */
    if (regime.has_tripwires && (file == MAP_FAILED || *file->reason))
        stop();
    decoys_done(&decoys);
    decoys_add(&decoys, regime.has_tripwires ? json_member(policy, "decoys") : NULL);
    relay_watch(regime.has_tripwires ? &watcher : NULL);
}
