/* A sandbox as gatewayd's parent knows it: its policy, its sockets and its worker.
 *
 * The parent never reads those sockets. It starts a worker when one becomes readable, so a sandbox
 * that has sent nothing costs no process, and a worker that has ended is replaced in the same way.
 * A tenant lasts for as long as its VMM does. */
#pragma once

#include <sys/queue.h>

#include "libipc/client.h"
#include "libipc/server.h"
#include "services/common/bucket.h"
#include "services/common/egress/ruleset.h"
#include "services/common/egress/tally.h"
#include "services/common/id.h"
#include "services/common/task.h"
#include "services/gatewayd/outbound.h"
#include "services/gatewayd/recording.h"

typedef struct Tenant {
    Owner owner;
    IpcFds fds;       /* "tcp", "dns", "names" and the VMM's "process" */
    int selftest;     /* a socket that root has given it, or negative */
    IpcClient *credd; /* the channel that api had bound to this sandbox */

    Regime regime;
    json_object *orders; /* the same, as the worker is told it */
    int64_t generation, obeyed;
    Watch *watch; /* NULL unless it has had tripwires */

    bool has_worker;   /* from before it is started until it has ended */
    IpcServer *worker; /* NULL once it has hung up */
    IpcCall *awaiting_orders, *reporting;
    Event changed;
    bool ending;

    Tally tally; /* the parent's own decisions */
    Recording own_records, worker_records;
    Bucket connects, questions;
    unsigned connecting, asking;
    bool narrowing;
    sd_event_source *expiry_timer; /* for the regime's approvals */
    Lock share;
    DeniedNames denied;
    unsigned references;
    LIST_ENTRY(Tenant) link;
} Tenant;

/* Takes the zygote's client and the ceiling. */
void tenants_start(IpcClient *client, json_object *limit);

/* Takes all egress from the tenants that have that watch. */
void tenants_cut_off(const Watch *watch);

/* api's methods. Both take "id", "policy", "credentials", "guarded", "marked" and "masked", a
 * channel to "credd", and "trip" and "sent" as watch_catch_up() does. */

/* Also takes "project", "organisation" and the tenant's descriptors. */
int tenant_attach(IpcCall *call, Error *error);
/* Answers once the policy is enforced, or with "not_found". */
int tenant_update(IpcCall *call, Error *error);

/* Root's method. It takes "id" and a "server": that sandbox's next connection to SELFTEST_HOST. */
int tenant_connect_selftest(IpcCall *call, Error *error);

Tenant *tenant_ref(Tenant *tenant);
void tenant_unrefp(Tenant **pointer);
#define AUTO_TENANT CLEANUP(tenant_unrefp)
/* Answers the worker's call for orders, if there is one and there is news. */
void tenant_give_orders(Tenant *tenant);
/* Takes the worker's next batch of records, and later answers `reporting`. */
void tenant_take_report(Tenant *tenant);

/* requests.c: the methods of a worker. Its socket says whose it is; nothing that it sends does. */
extern const IpcMethod worker_methods[];
