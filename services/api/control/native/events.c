/* Streams a project's lifecycle events to a client. */
#include "services/api/control/sandbox/events.h"

#include "services/api/control/common/node.h"
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_feeds.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/store/audit.h"
#include "services/common/clock.h"

#define PAGE_EVENTS 500
/* Each follower asks the database at most this often. */
#define PACE (20 * MSEC)
/* Nothing announces the events of other hosts. */
#define CLUSTER_PACE (500 * MSEC)
/* For this long, what one idle follower has learned serves all of its project. */
#define CACHE_LIFE (250 * MSEC)

/* At `time`, `newest` was the number of the project's last event. */
typedef struct NewestEvent {
    int64_t project_id;
    uint64_t time;
    uint64_t newest;
} NewestEvent;

static NewestEvent cache[64];

/* The project's own, or else the oldest. */
static NewestEvent *cache_slot(int64_t project_id) {
    NewestEvent *oldest = cache;

    for (NewestEvent *cached = cache; cached < cache + COUNT(cache); cached++) {
        if (cached->project_id == project_id)
            return cached;
        oldest = cached->time < oldest->time ? cached : oldest;
    }
    return oldest;
}

typedef struct Follower {
    Request *request;
    const char *sandbox;
    uint64_t after;
    uint64_t known; /* like `after`, but it also passes the events of other sandboxes */
} Follower;

/* Finds the number of the project's last event before a time, or of the last of all. */
static int find_last(const Caller *caller, const char *since, uint64_t *ret, Error *error) {
    int64_t number = 0;
    char text[TIME_TEXT_SIZE];
    uint64_t time = 0;

    if ((since && time_parse(since, &time, error) < 0) ||
        db_events_last_number(caller->project.id, since ? time_format(time, text) : NULL, &number,
                              error) < 0)
        return -EINVAL;
    *ret = (uint64_t)number;
    return 0;
}

/* Returns whether an idle follower may have something to send. */
static int has_news(Follower *follower, Error *error) {
    const Caller *caller = &follower->request->caller;
    NewestEvent *cached = cache_slot(caller->project.id);

    if (cached->project_id != caller->project.id || loop_now() >= cached->time + CACHE_LIFE) {
        uint64_t newest = 0;
        if (find_last(caller, NULL, &newest, error) < 0)
            return -EIO;
        cached = cache_slot(caller->project.id);
        *cached = (NewestEvent){caller->project.id, loop_now(), newest};
    }
    if (cached->newest <= follower->after || cached->newest <= follower->known)
        return 0;
    follower->known = cached->newest;
    return 1;
}

/* Returns how many it has read. */
static int send_page(Follower *follower, Error *error) {
    AUTO_JSON json_object *rows = NULL;

    /* Another host may have revoked the key a moment ago. */
    if (access_check_key(follower->request, error) < 0 ||
        db_events_page(follower->request->caller.project.id, (int64_t)follower->after,
                       follower->sandbox, PAGE_EVENTS, &rows, error) < 0)
        return -EIO;
    size_t count = json_length(rows);
    if (count == 0)
        return 0;
    int64_t last = json_integer(json_object_array_get_idx(rows, count - 1), "number");
    if (lifecycle_events_show(&follower->request->caller, rows, error) < 0)
        return -EIO;
    JSON_FOREACH(row, rows) {
        follower->after = (uint64_t)json_integer(row, "number");
        json_object_object_del(row, "number");
        if (respond_event(follower->request, "lifecycle", json_object_get(row), follower->after) <
            0)
            return -ECANCELED;
    }
    follower->after = (uint64_t)last;
    return (int)count;
}

static int follow(Follower *follower, bool waits, Error *error) {
    Request *request = follower->request;
    EventChannel *channel = events_channel(request->caller.project.id);
    uint64_t heard = loop_now();
    uint64_t seen = 0;

    for (int r = 1;; task_sleep(PACE)) {
        struct pollfd client = {request->stream.fd, POLLRDHUP};
        bool idle = r == 0 && seen == channel->announcements;

        seen = channel->announcements;
        r = idle ? has_news(follower, error) : 1;
        if (r > 0)
            r = send_page(follower, error);
        if (r < 0 || (r == 0 && !waits))
            return r == -ECANCELED ? 0 : r;
        if (r == 0 && seen == channel->announcements)
            task_wait(&client, 1, &channel->announced,
                      in_cluster() ? loop_now() + CLUSTER_PACE : heard + HEARTBEAT);
        if (client.revents)
            return 0;
        if (loop_now() >= heard + HEARTBEAT) {
            if (respond_event(request, NULL, NULL, 0) < 0)
                return 0;
            heard = loop_now();
        }
    }
}

int route_events(Request *request, Error *error) {
    const char *last = request->shown.last_event_id;
    Follower follower = {request};
    const char *since = NULL;
    const char *flag = "true";
    bool waits = true;

    if (QUERY_UNPACK(request, error, FIELD_STRING("sandbox", &follower.sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("since", &since, OPTIONAL, 1, 64),
                     FIELD_STRING("follow", &flag, OPTIONAL, 0, 8)) < 0 ||
        query_flag("follow", flag, &waits, error) < 0 ||
        query_number("Last-Event-ID", last, INT64_MAX, &follower.after, error) < 0 ||
        (!last && find_last(&request->caller, since, &follower.after, error) < 0))
        return -EINVAL;
    respond_events(request);
    return respond_event(request, "ready", json_empty(), follower.after) < 0
               ? 0
               : follow(&follower, waits, error);
}
