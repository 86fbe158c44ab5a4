/* Bases: a template booted once at one size and saved, for sandboxes to restore from. */
#include "services/api/bases.h"

#include "services/api/agent.h"
#include "services/api/database.h"
#include "services/api/garbage.h"
#include "services/common/guest.h"
#include "services/common/log.h"

/* Java keeps its roots in a format of its own, in each of its installations. */
#define TRUST_IN_JAVA                                                                              \
    "for tool in /usr/lib/jvm/*/bin/keytool /opt/*/bin/keytool /opt/*/*/bin/keytool; do "          \
    "\"$tool\" -importcert -cacerts -storepass changeit -noprompt -alias bulkhead "                \
    "-file " GUEST_ROOT_FILE "; done; "
/* Reads the usual programs into the guest's page cache, which all its clones then share. */
#define WARM_UP                                                                                    \
    TRUST_IN_JAVA "bash -lc true; python3 -c pass; node -e 0; cat /bin/echo /bin/true >/dev/null"

/* A base that is being looked up or made, so that others who want the same one wait for it. */
typedef struct Claim {
    const Shape *shape;
    Event ended;
    LIST_ENTRY(Claim) link;
} Claim;

static LIST_HEAD(, Claim) claims;

static int install_root(Machine *machine, const Shape *shape, Error *error) {
    AUTO_AGENT Agent agent = {0};

    int r = agent_connect(&agent, machine, error);
    frame_put_text(&agent.out, FRAME_TRUST, shape->engine.trusted_root);
    return r < 0 ? r : agent_confirm(&agent, "trust the gateway's CA", error);
}

/* A template need not have any of these programs, so only the agent's own failure counts. */
static int warm_up(Machine *machine, Error *error) {
    uint64_t deadline = loop_now() + 2 * AGENT_PATIENCE;
    AUTO_AGENT Agent agent = {0};
    Frame frame = {0};

    int r = agent_connect(&agent, machine, error);
    frame_put_text(&agent.out, FRAME_ARGUMENT, "sh");
    frame_put_text(&agent.out, FRAME_ARGUMENT, "-c");
    frame_put_text(&agent.out, FRAME_ARGUMENT, WARM_UP);
    frame_put_numbers(&agent.out, FRAME_RUN, AGENT_PATIENCE / MSEC, RUN_UNLISTED);
    while (r >= 0 && frame.type != FRAME_EXITED && frame.type != FRAME_FAILED)
        r = loop_now() < deadline ? agent_receive(&agent, -1, deadline, &frame, error)
                                  : ERROR_SET(error, "guest_failed", "the guest does not settle");
    return r;
}

/* Flushing leaves the clones nothing to write out, each for itself. */
static int settle(Machine *machine, Error *error) {
    int r = agent_sync(machine, AGENT_PATIENCE, error);

    task_sleep(50 * MSEC); /* for the guest to see the connection end */
    return r;
}

static int pause_and_save(Machine *machine, Error *error) {
    int r = daemon_tell(VMD, "vm.pause", machine->id, error);
    return r < 0 ? r : daemon_tell(VMD, "vm.save", machine->id, error);
}

static int boot_and_save(Machine *machine, const Shape *shape, Error *error) {
    /* Personalising once brings the files and code that it needs into the snapshot. */
    static int (*const steps[])(Machine *, Error *) = {agent_personalise, warm_up, settle,
                                                       pause_and_save};
    AUTO_JSON json_object *ending = NULL;
    Error stopping;

    int r = machine_start(machine, shape, NULL, error);
    if (r >= 0)
        r = agent_await_boot(machine, error);
    if (r >= 0)
        r = install_root(machine, shape, error);
    for (size_t i = 0; r >= 0 && i < COUNT(steps); i++)
        r = steps[i](machine, error);

    int stopped = machine_stop(machine, &ending, r < 0 ? &stopping : error);
    if (r < 0 && error_is(error, "guest_failed"))
        return ERROR_SET(error, "guest_failed", "the template does not boot: %s; its console: %s",
                         error->message,
                         *json_string(ending, "console") ? json_string(ending, "console")
                                                         : "nothing");
    return r < 0 ? r : stopped;
}

static int make(const Shape *shape, json_object **ret, Error *error) {
    static Statement record = {
        "WITH done AS (DELETE FROM garbage WHERE id = $1 RETURNING id) "
        "INSERT INTO bases (id, template_id, cpus, memory_mib, fingerprint, disk_mib) "
        "SELECT id, $2, $3, $4, $5, $6 FROM done RETURNING id"};
    AUTO_DRAFT Draft draft = {0};
    Machine machine;

    int r = draft_begin(&draft, "base", error);
    if (r < 0)
        return r;
    log_about(LOG_INFO, draft.id, "booting template %s with %d CPUs and %d MiB", shape->template,
              (int)shape->cpus, (int)shape->memory_mib);

    machine_init(&machine, draft.id);
    r = boot_and_save(&machine, shape, error);
    if (r >= 0)
        r = daemon_tell(VOLUMED, "base.create", draft.id, error);
    if (r >= 0)
        r = daemon_tell(VOLUMED, "sandbox.delete", draft.id, error);
    return r < 0 ? r
                 : database_get(&record,
                                PARAMS(draft.id, shape->template, NUMBER(shape->cpus),
                                       NUMBER(shape->memory_mib), shape->engine.lineage,
                                       NUMBER(shape->disk_mib)),
                                ret, error);
}

static Claim *find_claim(const Shape *shape) {
    Claim *claim;

    LIST_FOREACH (claim, &claims, link)
        if (streq(claim->shape->template, shape->template) && claim->shape->cpus == shape->cpus &&
            claim->shape->memory_mib == shape->memory_mib &&
            claim->shape->disk_mib == shape->disk_mib)
            break;
    return claim;
}

int base_provide(const Shape *shape, char ret[static ID_SIZE], Error *error) {
    static Statement find = {"SELECT id FROM bases WHERE template_id = $1 AND cpus = $2 "
                             "AND memory_mib = $3 AND fingerprint = $4 AND disk_mib = $5"};
    AUTO_JSON json_object *row = NULL;
    Claim claim = {shape};

    /* Each step of the other's has a deadline. */
    for (Claim *other; (other = find_claim(shape));)
        task_wait(NULL, 0, &other->ended, NEVER);
    LIST_INSERT_HEAD(&claims, &claim, link);

    int r = database_get(&find,
                         PARAMS(shape->template, NUMBER(shape->cpus), NUMBER(shape->memory_mib),
                                shape->engine.lineage, NUMBER(shape->disk_mib)),
                         &row, error);
    if (r >= 0 && !row)
        r = make(shape, &row, error);
    if (r >= 0)
        text_copy(ret, ID_SIZE, json_string(row, "id"));

    LIST_REMOVE(&claim, link);
    event_raise(&claim.ended);
    return r;
}
