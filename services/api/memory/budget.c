/* Shares out a process's memory among the requests that it has open. */
#include "services/api/memory/budget.h"

#include "policy/policy.h"
#include "services/common/log.h"
#include "services/common/reset.h"
#include "services/common/task.h"

#include <linux/sock_diag.h>
#include <search.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

/* Past the first, a party's large requests are refused. Past the second, they are cut off. */
#define PARTY_ROOM (128 * MIB)
#define PARTY_MAX (192 * MIB)
#define STRANGERS_MAX (128 * MIB)
#define REQUESTS_MAX (512 * MIB)
/* A request up to this size is never refused, so a project can always delete a sandbox. */
#define SMALL_REQUEST (32 * KIB)

/* A party may have as much of this as is left for all others. */
#define QUEUED_MAX (512 * MIB)
/* The kernel doubles it. */
#define NARROW_BUFFER (64 * KIB)
#define REVIEW_INTERVAL (500 * MSEC)
#define REPORT_INTERVAL (60 * SEC)

/* What no meter sees: the pages of a request's stacks in three processes, its socket's narrowed
 * buffers, and what Linux queues by default in each direction of a pair of local sockets. */
#define CONNECTION_BYTES (3 * (48 * KIB) + 4 * NARROW_BUFFER + 2 * (272 * KIB))
#define OWN_BYTES (512 * MIB)
_Static_assert(2 * REQUESTS_MAX + KEPT_MAX + QUEUED_MAX + OWN_BYTES +
                       CONNECTIONS_MAX * CONNECTION_BYTES <=
                   API_MEMORY_MAX,
               "the budgets must fit in the memory that api's policy declares");

/* It is never freed, since an allocation that counts for it may last as long as the process. */
typedef struct Party {
    Owner owner;
    Meter *held;
    Meter *leaving; /* the part of that which is of connections that have been cut off */
    size_t queued;  /* in its sockets, at the last review */
    TAILQ_HEAD(, ConnectionMemory) accounts; /* the oldest first */
    LIST_ENTRY(Party) link;                  /* while it has any */
} Party;

static Party *strangers;
static LIST_HEAD(, Party) parties;
static Meter *all_held;
static size_t all_queued;
static void (*report_reset)(int64_t project_id) = budget_log_reset;

/* Parties */

static Party *party_new(Owner owner) {
    Meter *before = task_set_meter(NULL);
    Party *party = NEW(Party);

    all_held = all_held ? all_held : meter_new(NULL);
    *party = (Party){owner, meter_new(all_held)};
    party->leaving = meter_new(party->held);
    TAILQ_INIT(&party->accounts);
    task_set_meter(before);
    return party;
}

static int compare(const void *a, const void *b) {
    const Owner *first = a;
    const Owner *second = b;
    int order = (first->project_id > second->project_id) - (first->project_id < second->project_id);

    return order ? order : first->has_key - second->has_key;
}

static Party *party_of(Owner owner) {
    static void *tree;
    Party *const *found = tfind(&owner, &tree, compare);
    Party *party = found ? *found : *(Party **)must(tsearch(party_new(owner), &tree, compare));

    party->owner = owner;
    return party;
}

/* Accounts */

static Meter *parent_for(const ConnectionMemory *memory) {
    return memory->cut ? memory->party->leaving : memory->party->held;
}

static void leave_party(ConnectionMemory *memory) {
    Party *party = memory->party;

    TAILQ_REMOVE(&party->accounts, memory, link);
    if (TAILQ_EMPTY(&party->accounts))
        LIST_REMOVE(party, link);
}

static void join_party(ConnectionMemory *memory, Party *party) {
    if (memory->party)
        leave_party(memory);
    if (TAILQ_EMPTY(&party->accounts)) {
        LIST_INSERT_HEAD(&parties, party, link);
        party->queued = 0;
    }
    TAILQ_INSERT_TAIL(&party->accounts, memory, link);
    memory->party = party;
    meter_move(memory->connection, parent_for(memory));
    meter_move(memory->request, parent_for(memory));
}

/* What is queued stays, and the client's sending or ours waits until that has been taken. */
static void narrow_if_crowded(ConnectionMemory *memory) {
    const int size = NARROW_BUFFER;

    if (memory->narrowed || memory->party->queued + all_queued <= QUEUED_MAX)
        return;
    setsockopt(memory->fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof(size));
    setsockopt(memory->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
    memory->narrowed = true;
}

void budget_open(ConnectionMemory *memory, int fd, Buffer *in, Buffer *out) {
    strangers = strangers ? strangers : party_new((Owner){0});
    *memory = (ConnectionMemory){
        fd, {in, out}, .connection = meter_new(NULL), .request = meter_new(NULL)};
    join_party(memory, strangers);
    task_set_meter(memory->connection);
}

void budget_begin_request(ConnectionMemory *memory) {
    task_set_meter(NULL);
    meter_close(memory->request, NULL);
    memory->request = meter_new(NULL);
    join_party(memory, strangers);
    task_set_meter(memory->request);
}

void budget_assign(ConnectionMemory *memory, Owner owner) {
    join_party(memory, party_of(owner));
    narrow_if_crowded(memory);
}

void budget_close(ConnectionMemory *memory, Meter *heir) {
    task_set_meter(NULL);
    meter_close(memory->request, heir);
    meter_close(memory->connection, NULL);
    leave_party(memory);
}

int budget_check(const ConnectionMemory *memory, Error *error) {
    if (meter_bytes(memory->request) <= SMALL_REQUEST ||
        meter_bytes(memory->party->held) <= PARTY_ROOM)
        return 0;
    return ERROR_SET(error, ERR_TOO_MANY_REQUESTS,
                     "the project's open requests hold %d MiB of bodies and answers, which is its "
                     "share of this host; close slow connections, or try again",
                     (int)(PARTY_ROOM / MIB));
}

/* Cutting off */

static size_t staying(const Party *party) {
    size_t leaving = meter_bytes(party->leaving);
    size_t held = meter_bytes(party->held);

    /* Another thread may have freed something between the two. */
    return held - MIN_OF(held, leaving);
}

static size_t size_of(const ConnectionMemory *memory) {
    return meter_bytes(memory->connection) + meter_bytes(memory->request);
}

static size_t staying_in_organisation(const Party *party) {
    int64_t organisation_id = party->owner.organisation_id;
    const Party *each;
    size_t total = 0;

    LIST_FOREACH (each, &parties, link)
        if (each == party || (organisation_id && each->owner.organisation_id == organisation_id))
            total += staying(each);
    return total;
}

/* One that is over its own limit. Or else, if all together are over theirs, the largest of the
 * largest organisation. */
static Party *find_excess(void) {
    Party *largest = NULL;
    size_t total = 0;
    size_t most = 0;
    Party *party;

    LIST_FOREACH (party, &parties, link) {
        if (staying(party) > (party == strangers ? STRANGERS_MAX : PARTY_MAX))
            return party;
        total += staying(party);
    }
    if (total <= REQUESTS_MAX)
        return NULL;
    LIST_FOREACH (party, &parties, link) {
        size_t together = staying_in_organisation(party);
        if (!largest || together > most ||
            (together == most && staying(party) > staying(largest))) {
            largest = party;
            most = together;
        }
    }
    return largest;
}

/* Of strangers the oldest, since the largest may be a newcomer in its handshake. */
static ConnectionMemory *choose_to_cut(const Party *party) {
    ConnectionMemory *chosen = NULL;
    ConnectionMemory *memory;

    TAILQ_FOREACH (memory, &party->accounts, link) {
        if (!memory->cut && (!chosen || size_of(memory) > size_of(chosen)))
            chosen = memory;
        if (chosen && party == strangers)
            break;
    }
    return chosen;
}

/* Also limits what a front that has been taken over can add to the log. */
void budget_log_reset(int64_t project_id) {
    static uint64_t quiet_until;

    if (loop_now() < quiet_until)
        return;
    quiet_until = loop_now() + REPORT_INTERVAL;
    log_warning("resetting connections of the project %lld, which hold too much memory",
                (long long)project_id);
}

void budget_report_resets(void (*report)(int64_t project_id)) {
    report_reset = report;
}

static void cut(ConnectionMemory *memory) {
    static uint64_t quiet_until;

    if (memory->party != strangers && loop_now() >= quiet_until) {
        quiet_until = loop_now() + REPORT_INTERVAL;
        report_reset(memory->party->owner.project_id);
    }
    memory->cut = true;
    join_party(memory, memory->party);
    socket_reset(memory->fd);
    shutdown(memory->fd, SHUT_RDWR); /* only TCP can be reset */
}

void budget_enforce(void) {
    ConnectionMemory *memory;

    if (!all_held || meter_bytes(all_held) <= STRANGERS_MAX)
        return;
    for (const Party *party; (party = find_excess()) && (memory = choose_to_cut(party));)
        cut(memory);
}

/* Reviewing */

static size_t queued_in(int fd) {
    uint32_t counts[SK_MEMINFO_VARS] = {0};

    getsockopt(fd, SOL_SOCKET, SO_MEMINFO, counts, &(socklen_t){sizeof(counts)});
    return (size_t)counts[SK_MEMINFO_RMEM_ALLOC] + counts[SK_MEMINFO_WMEM_QUEUED];
}

/* The kernel charges sockets' queues to api's cgroup, so they could end api as its heap could. */
static void review(void) {
    ConnectionMemory *memory;
    Party *party;

    all_queued = 0;
    LIST_FOREACH (party, &parties, link) {
        party->queued = 0;
        TAILQ_FOREACH (memory, &party->accounts, link) {
            party->queued += queued_in(memory->fd);
            for (size_t i = 0; i < COUNT(memory->buffers); i++)
                buffer_release(memory->buffers[i]);
        }
        all_queued += party->queued;
    }
    LIST_FOREACH (party, &parties, link)
        TAILQ_FOREACH (memory, &party->accounts, link)
            narrow_if_crowded(memory);
    budget_enforce();
}

static void keep_reviewing(void *userdata) {
    for (;; task_sleep(REVIEW_INTERVAL))
        review();
}

void budget_watch_sockets(void) {
    task_start(keep_reviewing, NULL);
}

int budget_read(Buffer *buffer, int fd, size_t most) {
    int arrived = 0;

    /* With nothing there, one byte tells the end of the stream from a pause. */
    ioctl(fd, FIONREAD, &arrived);
    return buffer_read(buffer, fd, MIN_OF(arrived > 0 ? (size_t)arrived : 1, most));
}
