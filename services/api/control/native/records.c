/* Streams all kinds of a project's records, merged by their times.
 *
 * A cursor is NAME~POSITION~ for each feed that has been read, after since~TIME~ if the stream
 * began at a time. A feed's name is its kind, followed in a cluster by a dot and its host. */
#include "services/api/control/cluster/nodes.h"
#include "services/api/control/common/node.h"
#include "services/api/control/native/native.h"
#include "services/api/control/native/record_feeds.h"
#include "services/api/control/requests/credentials.h"
#include "services/api/control/sandbox/events.h"
#include "services/common/clock.h"

#define CURSOR_MAX (24 * KIB)
/* Nothing announces a record, so a follower asks. It does so less often the more followers its
 * project has, so that all of them together cost no more than a few do. */
#define PACE (250 * MSEC)
#define PACE_FOR_EACH (20 * MSEC)
#define READS_AT_ONCE 16

typedef struct Feed {
    RecordKind kind;
    const NodeRow *host; /* NULL unless each host of a cluster has its own */
    char name[NAME_LENGTH_MAX + 16];
    json_object *page; /* NULL once all that it had has been sent */
    size_t next;       /* in the page's records */
    Error failure;
} Feed;

typedef struct Follower {
    Request *request;
    RecordQuery query;
    char since[TIME_TEXT_SIZE];
    bool kinds[RECORD_KINDS];
    json_object *positions; /* by the feeds' names */
    json_object *missing;   /* has a member for each host that the client knows to be silent */
    uint64_t heard;         /* when the client last got anything */
} Follower;

static void follower_done(Follower *follower) {
    json_object_put(follower->positions);
    json_object_put(follower->missing);
}

/* The request */

static int parse_kinds(const char *text, bool ret[static RECORD_KINDS], Error *error) {
    AUTO_FREE char *copy = must(strdup(text));

    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        size_t kind = 0;
        while (kind < RECORD_KINDS && !streq(name, record_kinds[kind]))
            kind++;
        if (kind == RECORD_KINDS)
            return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                             "\"%.32s\" is no kind of record; the kinds are action, lifecycle, "
                             "egress and secret",
                             name);
        ret[kind] = true;
    }
    return 0;
}

static int parse_cursor(const char *text, json_object *positions, Error *error) {
    AUTO_FREE char *copy = must(strdup(text));
    bool good =
        strlen(text) <= CURSOR_MAX &&
        !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-~")];

    for (char *rest = copy; good && *rest;) {
        const char *name = strsep(&rest, "~");
        const char *position = strsep(&rest, "~");
        good = rest && *name && *position;
        if (good)
            json_object_object_add(positions, name, json_str(position));
    }
    return good ? 0
                : ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a record had");
}

static int read_request(Follower *follower, bool *ret_follows, Error *error) {
    const char *last = follower->request->shown.last_event_id;
    const char *kinds = "action,lifecycle,egress,secret";
    RecordQuery *query = &follower->query;
    const char *flag = "true";
    const char *cursor = "";
    const char *since = NULL;
    uint64_t time = 0;

    if (QUERY_UNPACK(follower->request, error, FIELD_STRING("kinds", &kinds, OPTIONAL, 1, 64),
                     FIELD_STRING("sandbox", &query->sandbox, OPTIONAL, 1, 64),
                     FIELD_STRING("since", &since, OPTIONAL, 1, 64),
                     FIELD_STRING("cursor", &cursor, OPTIONAL, 1, CURSOR_MAX),
                     FIELD_STRING("follow", &flag, OPTIONAL, 0, 8)) < 0 ||
        query_flag("follow", flag, ret_follows, error) < 0 ||
        parse_kinds(kinds, follower->kinds, error) < 0 ||
        (query->sandbox && id_check(query->sandbox, error) < 0) ||
        (since && time_parse(since, &time, error) < 0) ||
        parse_cursor(last ? last : cursor, follower->positions, error) < 0 ||
        query_number("cursor", json_object_get_string(json_member(follower->positions, "since")),
                     INT64_MAX, &time, error) < 0)
        return -EINVAL;
    json_object_object_add(follower->positions, "since", json_int((int64_t)time));
    query->since = time ? time_format(time, follower->since) : NULL;
    return 0;
}

/* Fails with -ECANCELED if the client has left. Takes the data. */
static int send_event(Follower *follower, const char *name, json_object *data) {
    AUTO_BUFFER Buffer cursor = {0};

    json_object_object_foreach (follower->positions, feed, position)
        buffer_printf(&cursor, "%s~%s~", feed, json_object_get_string(position));
    follower->heard = loop_now();
    return respond_event_at(follower->request, name, data, buffer_text(&cursor)) < 0 ? -ECANCELED
                                                                                     : 0;
}

/* One round: all that the feeds have now */

typedef struct Round {
    Follower *follower;
    NodeRows hosts;
    Feed *feeds;
    size_t count;
} Round;

static void round_done(Round *round) {
    AUTO_ROW NodeRows hosts = round->hosts;

    for (size_t i = 0; i < round->count; i++)
        json_object_put(round->feeds[i].page);
    free(round->feeds);
}

static void add_feed(Round *round, RecordKind kind, const NodeRow *host) {
    Feed *feed = &round->feeds[round->count++];
    json_object *positions = round->follower->positions;

    *feed = (Feed){kind, host};
    snprintf(feed->name, sizeof(feed->name), "%s%s%s", record_kinds[kind], host ? "." : "",
             host ? host->name : "");
    /* A position from before this host was in a cluster. */
    if (host && node_is_this(host->name) && json_member(positions, record_kinds[kind])) {
        json_object_object_add(positions, feed->name,
                               json_object_get(json_member(positions, record_kinds[kind])));
        json_object_object_del(positions, record_kinds[kind]);
    }
}

static void list_feeds(Round *round) {
    if (in_cluster())
        round->hosts = ROW_REF(*nodes_all());
    round->feeds = must(calloc(RECORD_KINDS * (round->hosts.count + 1), sizeof(Feed)));
    for (RecordKind kind = 0; kind < RECORD_KINDS; kind++) {
        size_t hosts = kind == RECORD_ACTION || kind == RECORD_SECRET ? round->hosts.count : 0;
        for (size_t i = 0; round->follower->kinds[kind] && i < (hosts ? hosts : 1); i++)
            add_feed(round, kind, hosts ? &round->hosts.items[i] : NULL);
    }
}

static void read_page(size_t index, void *userdata) {
    Round *round = userdata;
    Follower *follower = round->follower;
    Feed *feed = &round->feeds[index];
    Error error;

    feed->next = 0;
    if (feed->host && feed->host->lost)
        error_format(&feed->failure, ERR_UNAVAILABLE, "the host is lost");
    else if (record_feed_read(&follower->query, feed->kind, feed->host ? feed->host->name : NULL,
                              json_object_get_string(json_member(follower->positions, feed->name)),
                              &feed->page, &error) < 0)
        feed->failure = error;
}

/* A host that is silent holds up no other. Its position stays, so its records come later. */
static int check_feed(const Feed *feed, Error *error) {
    if (!feed->failure.code || (feed->host && !error_is(&feed->failure, ERR_INVALID_ARGUMENT)))
        return 0;
    *error = feed->failure;
    return -EIO;
}

static json_object *next_record(const Feed *feed) {
    return feed->page ? json_object_array_get_idx(json_member(feed->page, "records"), feed->next)
                      : NULL;
}

static void move_past(Follower *follower, const Feed *feed, json_object *marked) {
    json_object_object_add(follower->positions, feed->name,
                           json_object_get(json_member(marked, "cursor")));
}

/* Reads on until the feed has a record at hand, or no more. */
static int refill(Round *round, size_t index, Error *error) {
    Feed *feed = &round->feeds[index];

    while (feed->page && !next_record(feed)) {
        AUTO_JSON json_object *page = TAKE(feed->page);
        move_past(round->follower, feed, page);
        if (!json_flag(page, "more"))
            break;
        if (stream_abandoned(&round->follower->request->stream))
            return -ECANCELED;
        /* Another host may have revoked the key a moment ago. */
        if (access_check_key(round->follower->request, error) < 0)
            return -EIO;
        read_page(index, round);
    }
    return check_feed(feed, error);
}

static uint64_t next_time(const Feed *feed) {
    uint64_t time = 0;

    time_parse_exactly(json_string(next_record(feed), "time"), &time, &(Error){0});
    return time;
}

static int send_records(Round *round, Error *error) {
    for (;;) {
        Feed *oldest = NULL;

        for (size_t i = 0; i < round->count; i++) {
            Feed *feed = &round->feeds[i];
            int r = refill(round, i, error);
            if (r < 0)
                return r;
            if (feed->page && (!oldest || next_time(feed) < next_time(oldest)))
                oldest = feed;
        }
        if (!oldest)
            return 0;
        json_object *record = next_record(oldest);
        oldest->next++;
        move_past(round->follower, oldest, record);
        json_object_object_del(record, "cursor");
        if (send_event(round->follower, record_kinds[oldest->kind], json_object_get(record)) < 0)
            return -ECANCELED;
    }
}

static int send_missing(const Round *round) {
    Follower *follower = round->follower;
    AUTO_JSON json_object *told = follower->missing;

    follower->missing = json_empty();
    for (const Feed *feed = round->feeds; feed < round->feeds + round->count; feed++) {
        if (!feed->failure.code || json_member(follower->missing, feed->host->name))
            continue;
        json_object_object_add(follower->missing, feed->host->name, json_boolean(true));
        if (!json_member(told, feed->host->name) &&
            send_event(follower, "missing", JSON_PACK({"node", json_str(feed->host->name)})) < 0)
            return -ECANCELED;
    }
    return 0;
}

/* The response begins once the feeds have accepted their positions. */
static int run_round(Follower *follower, Error *error) {
    CLEANUP(round_done) Round round = {follower};

    if (access_check_key(follower->request, error) < 0)
        return -EIO;
    list_feeds(&round);
    task_each(round.count, READS_AT_ONCE, read_page, &round);
    for (size_t i = 0; i < round.count; i++)
        if (check_feed(&round.feeds[i], error) < 0)
            return -EIO;
    if (!follower->heard) {
        respond_events(follower->request);
        if (send_event(follower, "ready", json_empty()) < 0)
            return -ECANCELED;
    }
    int r = send_records(&round, error);
    return r < 0 ? r : send_missing(&round);
}

/* Following */

static int await_round(Follower *follower, size_t pollers) {
    uint64_t due = loop_now() + PACE + pollers * PACE_FOR_EACH;

    while (loop_now() < due) {
        struct pollfd client = {follower->request->stream.fd, POLLRDHUP};
        task_wait(&client, 1, NULL, MIN_OF(due, follower->heard + HEARTBEAT));
        if (client.revents)
            return -ECANCELED;
        if (loop_now() < follower->heard + HEARTBEAT)
            continue;
        follower->heard = loop_now();
        if (respond_event(follower->request, NULL, NULL, 0) < 0)
            return -ECANCELED;
    }
    return 0;
}

int route_records(Request *request, Error *error) {
    CLEANUP(follower_done)
    Follower follower = {
        request, {&request->caller}, .positions = json_empty(), .missing = json_empty()};
    EventChannel *channel = events_channel(request->caller.project.id);
    bool follows = true;

    if (read_request(&follower, &follows, error) < 0)
        return -EINVAL;
    channel->pollers++;
    int r = run_round(&follower, error);
    while (r >= 0 && follows && (r = await_round(&follower, channel->pollers)) >= 0)
        r = run_round(&follower, error);
    channel->pollers--;
    return r == -ECANCELED ? 0 : r;
}
