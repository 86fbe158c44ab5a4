/* A worker's start and end, and its calls to the parent and to credd. */
#include "services/gatewayd/worker/names.h"
#include "services/gatewayd/worker/worker.h"

#define PATIENCE (90 * SEC)
/* The parent answers these calls when it has reason to, and its end is the worker's. */
#define FOR_EVER (UINT64_C(3650) * 24 * 3600 * SEC)

Regime regime;
Event regime_changed;
unsigned regime_generation;

static IpcClient *parent, *credd;
static Tally tally;
/* Counts the changes of the deny rules. */
static unsigned deny_generation;
/* Goes up whenever a host becomes masked. */
static unsigned mask_generation = 1;

/* Records */

/* A batch that the parent has not taken must stay in the file. */
static void on_reported(const Error *error, json_object *result, IpcFds *fds, void *userdata) {
    if (error)
        _exit(EXIT_SUCCESS);
    tally_resume(&tally);
}

static void report(void *userdata) {
    ipc_call(parent, "report", NULL, NULL, FOR_EVER, on_reported, NULL);
}

Verdict worker_decide(const Attempt *attempt, const char *host) {
    Verdict verdict = regime_decide(&regime, attempt);
    const Decision decision = {
        .kind = attempt->method ? "request"
                : attempt->port ? "connection"
                                : "lookup",
        .allowed = verdict.passage != PASSAGE_DENIED,
        .reason = verdict.reason,
        .rule = verdict.rule,
        .host = host,
        .port = attempt->port,
        .scheme = attempt->scheme == SCHEME_HTTPS  ? "https"
                  : attempt->scheme == SCHEME_HTTP ? "http"
                                                   : NULL,
        .method = attempt->method,
        .target = attempt->target,
    };

    bool recorded = tally_add(&tally, &decision);
    if (verdict.trips)
        trip("it set off the tripwire %.200s with %.200s", verdict.rule, attempt_to_rule(attempt));
    if (!recorded && decision.allowed)
        return (Verdict){PASSAGE_DENIED, NULL, "too many different attempts to record; try again",
                         .passing = true};
    return verdict;
}

void worker_record_refusal(const char *kind, const char *host, uint16_t port, const char *reason) {
    tally_add(&tally, &(Decision){kind, false, reason, .host = host, .port = port});
}

static Attempt attempt_of(const Party *party, Address *storage) {
    Attempt attempt = {.port = party->port};

    attempt_aim(&attempt, party->host, storage);
    if (party->has_address)
        attempt.address = &party->address;
    return attempt;
}

static size_t count_alias_rules(const Party *party) {
    const Rule *rules[ALIAS_RULES_MAX];
    Address literal;
    Attempt attempt = attempt_of(party, &literal);

    return party->verifies && attempt.name ? 0 : regime_alias_rules(&regime, &attempt, rules);
}

bool party_may_alias_masked(const Party *party) {
    Address literal;
    Attempt attempt = attempt_of(party, &literal);

    return regime_may_alias_masked(&regime, &attempt);
}

bool party_is_at_bound_port(const Party *party) {
    Address literal;
    Attempt attempt = attempt_of(party, &literal);

    return regime_binds_port(&regime, &attempt);
}

Passage party_passage(const Party *party) {
    size_t alias_rules = party->has_address ? count_alias_rules(party) : 0;
    Address literal;
    Attempt attempt = attempt_of(party, &literal);

    /* Its address may be that of a name which has been denied since. Only the parent can tell. */
    if (party->deny_generation == deny_generation
            ? alias_rules > party->alias_rules && !party->approved
            : alias_rules > 0)
        return PASSAGE_DENIED;
    if (party->has_address && party->mask_generation != mask_generation && !party->other_protocol &&
        party_may_alias_masked(party))
        return PASSAGE_DENIED;
    /* What waits for an approval, or has had one, is judged request by request. */
    Verdict verdict = regime_decide(&regime, &attempt);
    if (verdict.narrows && (party->has_address || party->opaque || party->other_protocol))
        return PASSAGE_DENIED;
    if (party->approved && (verdict.asks || verdict.once))
        return verdict.may_ask_unread ? PASSAGE_OPAQUE : PASSAGE_DENIED;
    /* Requests are judged by their name, so they would not wait for a rule about its address. */
    if (verdict.asks && attempt.name && attempt.address &&
        !regime_decide(&regime, &(Attempt){attempt.name, NULL, attempt.port}).asks)
        return PASSAGE_DENIED;
    return verdict.asks && !party->opaque && !party->other_protocol ? PASSAGE_INSPECTED
                                                                    : verdict.passage;
}

/* Calls */

/* The parent refuses more than CONNECTING_MAX at once, so the rest of a burst waits here. */
int worker_connect(Party *party, json_object **ret_masked_hosts, Error *error) {
    static Lock connecting;
    AUTO_JSON json_object *params = JSON_PACK(
        {"host", json_str(party->host)}, {"port", json_int(party->port)},
        {"opaque", json_boolean(party->opaque)}, {"verifies", json_boolean(party->verifies)},
        {"restricted", json_boolean(party->restricted)});
    AUTO_ANSWER Answer answer = {0};

    /* The name leaves too, for the resolver. */
    budget_spend((ssize_t)strlen(party->host));
    party->alias_rules = count_alias_rules(party);
    party->deny_generation = deny_generation;
    party->mask_generation = party_may_alias_masked(party) ? mask_generation : 0;
    if (lock_acquire_shared(&connecting, CONNECTING_MAX, loop_now() + PATIENCE) < 0)
        return ERROR_SET(error, ERR_UNREACHABLE, "the sandbox's earlier connections take too long");
    int r = task_call(parent, "connect", TAKE(params), NULL, PATIENCE, &answer, error);
    lock_release(&connecting);
    if (r < 0)
        return r;
    party->has_address = address_parse(json_string(answer.result, "address"), &party->address);
    if (!party_may_alias_masked(party))
        party->mask_generation = 0;
    if (!party->opaque)
        *ret_masked_hosts = json_object_get(json_member(answer.result, "masked_hosts"));
    return ipc_fds_take(&answer.fds, "socket");
}

int worker_ask_parent(const char *method, json_object *params, Answer *ret, Error *error) {
    return task_call(parent, method, params, NULL, PATIENCE, ret, error);
}

static int reach_credd(Error *error) {
    static Lock opening;
    AUTO_ANSWER Answer answer = {0};
    int r = 0;

    lock_acquire(&opening, NEVER);
    if (!ipc_client_is_connected(credd) &&
        (r = task_call(parent, "credd.open", NULL, NULL, PATIENCE, &answer, error)) >= 0)
        ipc_client_attach(credd, ipc_fds_take(&answer.fds, "channel"));
    lock_release(&opening);
    return r;
}

int worker_ask_credd(const char *method, json_object *params, IpcFds *fds, Answer *ret,
                     Error *error) {
    AUTO_JSON json_object *owned = params;

    return reach_credd(error) < 0
               ? -EIO
               : task_call(credd, method, TAKE(owned), fds, PATIENCE, ret, error);
}

/* Life */

static void note_denials(json_object *policy) {
    static json_object *last;
    json_object *denials = json_array();
    json_object *parts[] = {policy, json_member(policy, "within"),
                            json_member(policy, "project_ceiling"),
                            json_member(policy, "project_tripwires")};
    static const char *const lists[] = {"deny", "ask", "tripwires", "narrow", "narrowed"};

    for (size_t i = 0; i < COUNT(parts); i++)
        for (size_t k = 0; k < COUNT(lists); k++)
            json_object_array_add(denials, json_object_get(json_member(parts[i], lists[k])));
    deny_generation += !json_object_equal(denials, last);
    json_object_put(last);
    last = denials;
}

static void enforce(json_object *orders, int trip_file) {
    Regime next = {0};
    Error error;

    note_denials(json_member(orders, "policy"));
    /* What does not parse, or is empty, allows nothing. */
    regime_parse(orders, &next, &error);
    for (size_t i = 0; i < next.masked.count; i++)
        mask_generation += !rules_have(&regime.masked, &next.masked.items[i]);
    regime_done(&regime);
    regime = next;
    tripwires_enforce(json_member(orders, "policy"), trip_file);
    regime_generation++;
    event_raise(&regime_changed);
    clients_enforce();
    servers_enforce();
    task_sleep(0); /* for the links to act on it */
}

/* Calling again confirms the last orders. Orders without a generation mean that the VM has ended.
 */
static void obey(void *userdata) {
    IpcFds *fds = userdata;
    int64_t generation = 0;
    Error error;

    do {
        AUTO_ANSWER Answer answer = {0};
        bool first = generation == 0;
        task_call(parent, "orders", JSON_PACK({"generation", json_int(generation)}), NULL, FOR_EVER,
                  &answer, &error);
        generation = json_integer(answer.result, "generation");
        if (first) {
            names_open(ipc_fds_take(fds, "names"));
            clients_start(ipc_fds_take(fds, "tcp"));
            lookups_start(ipc_fds_take(fds, "dns"));
        }
        enforce(answer.result, ipc_fds_get(&answer.fds, "trips"));
    } while (generation > 0);
    _exit(EXIT_SUCCESS);
}

void worker_run(json_object *params, IpcFds *fds) {
    parent = ipc_client_adopt("gatewayd", ipc_fds_take(fds, "parent"));
    credd = ipc_client_new("credd", NULL);
    tally = (Tally){report, .scale = 1, .file = ipc_fds_take(fds, "tally")};
    if (tally_map(&tally) < 0)
        _exit(EXIT_FAILURE);
    /* There may be a task for each connection, and all their stacks count against the limit. */
    task_limit_stacks(128 * KIB);
    task_start(obey, fds);
    sd_event_loop(loop());
}
