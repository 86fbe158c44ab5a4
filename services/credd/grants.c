/* Ends what is open when a sandbox loses a secret. A request is permitted once, as it begins, so a
 * stream would otherwise outlive the secret's expiry, removal or narrowing. */
#include "services/common/clock.h"
#include "services/credd/holder.h"
#include "services/credd/narrowing.h"

/* A timer does not follow the time of day when that is set, so it is never armed for longer. */
#define EXPIRY_CHECK_INTERVAL (10 * SEC)

static int on_expiry(sd_event_source *source, uint64_t now, void *holder) {
    grants_review(holder);
    return 0;
}

static bool has_expired(const Secret *secret, uint64_t now) {
    return secret->expires && secret->expires <= now;
}

/* A binding that is changed in anything but its rules is another grant. */
static void add_grants(json_object *grants, const Secret *secret) {
    for (size_t i = 0; i < secret->bindings.count; i++) {
        const Binding *binding = &secret->bindings.items[i];
        AUTO_FREE char *name = text_format("%s %s %s %s %s", secret->id, kind_of(secret->entry),
                                           binding->header, json_text(binding->manner),
                                           json_text(json_member(secret->entry, "options")));
        if (!json_member(grants, name))
            json_object_object_add(grants, name, json_array());
        binding_list_rules(binding, json_member(grants, name));
    }
}

void grants_note(Holder *holder) {
    uint64_t now = time_now();
    uint64_t soonest = NEVER;

    holder->grants = json_empty();
    for (size_t i = 0; i < holder->pins.count; i++) {
        Secret *attached = holder->secrets[i];
        const Secret *source = attached ? secret_source(&holder->scope, attached) : NULL;
        if (!source || has_expired(source, now))
            continue;
        add_grants(holder->grants, source);
        if (source != attached && !has_expired(attached, now))
            add_grants(holder->grants, attached);
        soonest = MIN_OF(soonest, source->expires ? source->expires - now : NEVER);
    }
    if (soonest != NEVER)
        loop_timer(&holder->expiry_timer, MIN_OF(soonest, EXPIRY_CHECK_INTERVAL), on_expiry,
                   holder);
}

void grants_done(Holder *holder) {
    loop_cancel(&holder->expiry_timer);
    json_object_put(TAKE(holder->grants));
}

/* Either list of rules may be NULL. */
static void end_lost(Holder *holder, json_object *before, json_object *after) {
    CLEANUP(rules_done) Rules old = {0};
    CLEANUP(rules_done) Rules kept = {0};
    Error ignored;

    if (json_object_equal(before, after))
        return;
    rules_add(&old, before, &ignored);
    rules_add(&kept, after, &ignored);
    for (size_t i = 0; i < old.count; i++)
        if (!rules_include(&kept, &old.items[i]))
            (old.items[i].scheme == SCHEME_TCP ? brokers_end_at : sessions_end_at)(holder,
                                                                                   &old.items[i]);
}

void grants_review(Holder *holder) {
    AUTO_JSON json_object *before = json_object_get(holder->grants);

    grants_done(holder);
    if (!before || (LIST_EMPTY(&holder->sessions) && LIST_EMPTY(&holder->brokers)))
        return;
    holder_refresh(holder);
    grants_note(holder);
    json_object_object_foreach (before, id, rules) {
        end_lost(holder, rules, json_member(holder->grants, id));
    }
}
