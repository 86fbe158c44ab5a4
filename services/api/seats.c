/* Shares out api's connections and memory. */
#include "services/api/seats.h"

#include <sys/socket.h>

#include "services/common/task.h"

/* What any stream may have under way. */
#define FREE_BYTES (256 * KIB)

typedef struct Share {
    int64_t project_id;
    size_t seats, held;
    LIST_ENTRY(Share) link;
} Share;

static LIST_HEAD(, Share) shares;
static TAILQ_HEAD(, Seat) unclaimed = TAILQ_HEAD_INITIALIZER(unclaimed);
static size_t occupied, claimed;

size_t seats_taken(void) {
    return occupied;
}

void seats_evict(void) {
    Seat *seat = TAILQ_FIRST(&unclaimed);

    if (!seat)
        return;
    TAILQ_REMOVE(&unclaimed, seat, link);
    seat->evicted = true;
    shutdown(seat->fd, SHUT_RDWR);
}

void seat_take(Seat *seat, int fd) {
    *seat = (Seat){.fd = fd};
    TAILQ_INSERT_TAIL(&unclaimed, seat, link);
    occupied++;
}

void seat_leave(Seat *seat) {
    seat_release(seat);
    if (!seat->evicted)
        TAILQ_REMOVE(&unclaimed, seat, link);
    occupied--;
}

int seat_claim(Seat *seat, int64_t project_id, Error *error) {
    Share *share;

    if (seat->share)
        return 0;
    if (seat->evicted)
        return ERROR_SET(error, "bad_request", "the connection has been closed to make room");
    task_set_owner(project_id);
    LIST_FOREACH (share, &shares, link)
        if (share->project_id == project_id)
            break;
    if (share && share->seats >= SEATS_MAX - claimed)
        return ERROR_SET(error, "too_many_requests",
                         "the project has %zu requests open, which is its share of this host; "
                         "close some streams, or try again",
                         share->seats);
    if (!share) {
        share = NEW(Share);
        share->project_id = project_id;
        LIST_INSERT_HEAD(&shares, share, link);
    }
    TAILQ_REMOVE(&unclaimed, seat, link);
    seat->share = share;
    share->seats++;
    claimed++;
    return 0;
}

void seat_release(Seat *seat) {
    Share *share = TAKE(seat->share);

    if (!share)
        return;
    share->held -= seat->held;
    seat->held = 0;
    claimed--;
    TAILQ_INSERT_TAIL(&unclaimed, seat, link);
    if (--share->seats == 0) {
        LIST_REMOVE(share, link);
        free(share);
    }
}

int seat_hold(Seat *seat, size_t bytes, Error *error) {
    size_t counted = bytes > FREE_BYTES ? bytes : 0;
    Share *share = seat->share;

    if (!share)
        return 0;
    if (counted > seat->held && share->held - seat->held + counted > HELD_BYTES_MAX)
        return ERROR_SET(error, "too_many_requests",
                         "the project's clients are slow to send or to take %d MiB of bodies and "
                         "answers; try again",
                         (int)(HELD_BYTES_MAX / MIB));
    share->held = share->held - seat->held + counted;
    seat->held = counted;
    return 0;
}
