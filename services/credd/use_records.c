/* The records of uses and refusals. */
#include "services/common/allowance.h"
#include "services/common/clock.h"
#include "services/credd/ledger.h"
#include "services/credd/use.h"

#define MINUTE (60 * SEC)
/* Further ones are counted, and recorded as one. */
#define REFUSALS_PER_SECOND 20

void record_add_text(json_object *record, const char *name, const char *text) {
    char copy[RECORDED_TEXT_MAX + 1];

    text_copy_for_record(copy, sizeof(copy), text);
    json_object_object_add(record, name, json_str(copy));
}

json_object *use_record(const Use *use, const char *event, const Secret *secret) {
    json_object *record = scope_record(&use->petition->holder->scope, event, NULL);

    if (secret) {
        record_add_text(record, "secret", secret->name);
        record_add_text(record, "scope", secret->scope);
        record_add_text(record, "version", secret->version);
    }
    record_add_text(record, "host", use->petition->host);
    if (use->attempt.port)
        json_object_object_add(record, "port", json_int(use->attempt.port));
    if (use->attempt.method) {
        char path[RECORDED_TEXT_MAX + 1];

        path_copy_for_record(path, sizeof(path), use->attempt.target);
        record_add_text(record, "method", use->attempt.method);
        json_object_object_add(record, "path", json_str(path));
    }
    return record;
}

uint64_t holder_wait_for_records(const Holder *holder) {
    const Scope *scope = &holder->scope;

    return allowance_wait(&(Payer){scope->organisation, scope->project, scope->sandbox},
                          time_now());
}

void permits_end(Holder *holder) {
    Error ignored;

    loop_cancel(&holder->refusal_timer);
    if (holder->unrecorded_refusals == 0)
        return;
    json_object *record = scope_record(&holder->scope, "refusal", NULL);
    record_add_text(record, "result", "refused");
    record_add_text(record, "reason", "too many refusals to record one by one");
    json_object_object_add(record, "count", json_int(holder->unrecorded_refusals));
    holder->unrecorded_refusals = 0;
    ledger_add(record);
    ledger_commit(&ignored);
}

static int on_refusal_timer(sd_event_source *source, uint64_t now, void *holder) {
    permits_end(holder);
    return 0;
}

bool use_add_refusal(const Use *use, const Secret *secret, const char *reason) {
    Holder *holder = use->petition->holder;
    uint64_t wait = holder_wait_for_records(holder);

    if (wait || bucket_take(&holder->refusals, REFUSALS_PER_SECOND, SEC, loop_now())) {
        if (holder->unrecorded_refusals++ == 0)
            loop_timer(&holder->refusal_timer, wait ? MINUTE : SEC, on_refusal_timer, holder);
        return false;
    }
    json_object *record = use_record(use, "refusal", secret);
    record_add_text(record, "result", "refused");
    record_add_text(record, "reason", reason);
    ledger_add(record);
    return true;
}

bool permits_record_refusal(Holder *holder, const char *host, const char *reason) {
    bool added = use_add_refusal(&(Use){&(Petition){holder, host}}, NULL, reason);

    return ledger_commit(&(Error){0}) >= 0 && added;
}
