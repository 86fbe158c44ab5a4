/* Streams all kinds of a project's records, oldest first. */
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_merge.h"
#include "services/api/control/sandbox/events.h"

/* Nothing announces a record, so a follower asks. It does so less often the more followers its
 * project has, so that all of them together cost no more than a few do. */
#define PACE (250 * MSEC)
#define PACE_FOR_EACH (20 * MSEC)

typedef struct Follower {
    Merge merge;
    json_object *missing; /* has a member for each host that the client knows to be silent */
    uint64_t heard;       /* when the client last got anything */
} Follower;

static void follower_done(Follower *follower) {
    merge_done(&follower->merge);
    json_object_put(follower->missing);
}

/* Fails with -ECANCELED if the client has left. Takes the data. */
static int send_event(Follower *follower, const char *name, json_object *data) {
    AUTO_FREE char *cursor = merge_cursor(&follower->merge);

    follower->heard = loop_now();
    return respond_event_at(follower->merge.request, name, data, cursor) < 0 ? -ECANCELED : 0;
}

static int send_missing(Follower *follower) {
    AUTO_JSON json_object *told = follower->missing;
    AUTO_JSON json_object *hosts = merge_missing(&follower->merge);

    follower->missing = json_empty();
    JSON_FOREACH(host, hosts) {
        const char *name = json_object_get_string(host);
        json_object_object_add(follower->missing, name, json_boolean(true));
        if (!json_member(told, name) &&
            send_event(follower, "missing", JSON_PACK({"node", json_str(name)})) < 0)
            return -ECANCELED;
    }
    return 0;
}

/* The response begins once the feeds have accepted their positions. */
static int run_round(Follower *follower, Error *error) {
    RecordKind kind = RECORD_ACTION;
    json_object *record = NULL;
    int r;

    if (merge_begin_round(&follower->merge, error) < 0)
        return -EIO;
    if (!follower->heard) {
        respond_events(follower->merge.request);
        if (send_event(follower, "ready", json_empty()) < 0)
            return -ECANCELED;
    }
    while ((r = merge_next(&follower->merge, &kind, &record, error)) > 0 || r == -EAGAIN)
        if ((r > 0 ? send_event(follower, record_kinds[kind], json_object_get(record))
                   : send_event(follower, "ready", json_empty())) < 0)
            return -ECANCELED;
    return r < 0 ? r : send_missing(follower);
}

static int await_round(Follower *follower, size_t pollers) {
    uint64_t due = loop_now() + PACE + pollers * PACE_FOR_EACH;

    while (loop_now() < due) {
        struct pollfd client = {follower->merge.request->stream.fd, POLLRDHUP};
        task_wait(&client, 1, NULL, MIN_OF(due, follower->heard + HEARTBEAT));
        if (client.revents)
            return -ECANCELED;
        if (loop_now() < follower->heard + HEARTBEAT)
            continue;
        follower->heard = loop_now();
        if (respond_event(follower->merge.request, NULL, NULL, 0) < 0)
            return -ECANCELED;
    }
    return 0;
}

int route_records(Request *request, Error *error) {
    CLEANUP(follower_done) Follower follower = {0};
    EventChannel *channel = events_channel(request->caller.project.id);
    MergeOptions options = {0};
    const char *flag = "true";
    bool follows = true;

    if (QUERY_UNPACK(request, error, FIELDS_MERGE(options),
                     FIELD_STRING("follow", &flag, OPTIONAL, 0, 8)) < 0 ||
        query_flag("follow", flag, &follows, error) < 0)
        return -EINVAL;
    options.cursor = request->shown.last_event_id ? request->shown.last_event_id : options.cursor;
    if (merge_open(&follower.merge, request, &options, error) < 0)
        return -EINVAL;
    channel->pollers++;
    int r = run_round(&follower, error);
    while (r >= 0 && follows && (r = await_round(&follower, channel->pollers)) >= 0)
        r = run_round(&follower, error);
    channel->pollers--;
    return r == -ECANCELED ? 0 : r;
}
