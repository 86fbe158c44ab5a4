/* Merges the feeds of a project's records. */
#include "services/api/control/native/record_merge.h"

#include "services/api/control/common/node.h"
#include "services/api/control/requests/credentials.h"

#define READS_AT_ONCE 16
#define SILENCE_MAX (5 * SEC)

typedef struct Feed {
    RecordKind kind;
    const NodeRow *host; /* NULL unless each host of a cluster has its own */
    char name[NAME_LENGTH_MAX + 16];
    json_object *page; /* NULL once all that it had has been sent */
    size_t next;       /* in the page's records */
    Error failure;
} Feed;

static void end_round(Merge *merge) {
    AUTO_ROW NodeRows hosts = merge->hosts;

    for (size_t i = 0; i < merge->count; i++)
        json_object_put(merge->feeds[i].page);
    free(TAKE(merge->feeds));
    merge->hosts = (NodeRows){0};
    merge->count = 0;
}

void merge_done(Merge *merge) {
    end_round(merge);
    json_object_put(merge->positions);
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

static bool names_feed(const char *name) {
    for (size_t kind = 0; kind < RECORD_KINDS; kind++) {
        const char *host = after_prefix(name, record_kinds[kind]);
        if (host && (!*host || *host == '.'))
            return true;
    }
    return streq(name, "since");
}

static int parse_cursor(const char *text, json_object *positions, Error *error) {
    AUTO_FREE char *copy = must(strdup(text));
    bool good =
        strlen(text) <= MERGE_CURSOR_MAX &&
        !text[strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-~")];

    for (char *rest = copy; good && *rest;) {
        const char *name = strsep(&rest, "~");
        const char *position = strsep(&rest, "~");
        good = rest && names_feed(name) && *position;
        if (good)
            json_object_object_add(positions, name, json_str(position));
    }
    return good ? 0
                : ERROR_SET(error, ERR_INVALID_ARGUMENT, "the cursor is not one that a record had");
}

int merge_open_for(Merge *merge, const Caller *caller, const MergeOptions *options, Error *error) {
    uint64_t time = 0;

    *merge = (Merge){.query = {caller, options->sandbox, .backward = options->backward},
                     .positions = json_empty()};
    if (parse_kinds(options->kinds ? options->kinds : "action,lifecycle,egress,secret",
                    merge->kinds, error) < 0 ||
        (options->sandbox && id_check(options->sandbox, error) < 0) ||
        (options->since && time_parse(options->since, &time, error) < 0) ||
        parse_cursor(options->cursor ? options->cursor : "", merge->positions, error) < 0 ||
        query_number("cursor", json_object_get_string(json_member(merge->positions, "since")),
                     INT64_MAX, &time, error) < 0)
        return -EINVAL;
    json_object_object_add(merge->positions, "since", json_int((int64_t)time));
    merge->query.since = time ? time_format(time, merge->since) : NULL;
    return 0;
}

int merge_open(Merge *merge, Request *request, const MergeOptions *options, Error *error) {
    int r = merge_open_for(merge, &request->caller, options, error);

    merge->request = request;
    return r;
}

char *merge_cursor(const Merge *merge) {
    Buffer cursor = {0};

    json_object_object_foreach (merge->positions, feed, position)
        buffer_printf(&cursor, "%s~%s~", feed, json_object_get_string(position));
    return buffer_text(&cursor);
}

/* One round: all that the feeds have now */

static void add_feed(Merge *merge, RecordKind kind, const NodeRow *host) {
    Feed *feed = &merge->feeds[merge->count++];
    json_object *positions = merge->positions;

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

static void list_feeds(Merge *merge) {
    if (in_cluster())
        merge->hosts = ROW_REF(*nodes_all());
    merge->feeds = must(calloc(RECORD_KINDS * (merge->hosts.count + 1), sizeof(Feed)));
    for (RecordKind kind = 0; kind < RECORD_KINDS; kind++) {
        size_t hosts = kind == RECORD_ACTION || kind == RECORD_SECRET ? merge->hosts.count : 0;
        for (size_t i = 0; merge->kinds[kind] && i < (hosts ? hosts : 1); i++)
            add_feed(merge, kind, hosts ? &merge->hosts.items[i] : NULL);
    }
}

static void move_to(Merge *merge, const Feed *feed, json_object *position) {
    json_object_object_add(merge->positions, feed->name, json_object_get(position));
}

static void read_page(size_t index, void *userdata) {
    Merge *merge = userdata;
    Feed *feed = &merge->feeds[index];
    Error error;

    feed->next = 0;
    if (feed->host && feed->host->lost)
        error_format(&feed->failure, ERR_UNAVAILABLE, "the host is lost");
    else if (record_feed_read(&merge->query, feed->kind, feed->host ? feed->host->name : NULL,
                              json_object_get_string(json_member(merge->positions, feed->name)),
                              &feed->page, &error) < 0)
        feed->failure = error;
    else if (merge->query.backward && !json_member(merge->positions, feed->name))
        move_to(merge, feed, json_member(feed->page, "end"));
}

/* A host that is silent holds up no other. Its position stays, so its records come later. */
static int check_feed(const Merge *merge, const Feed *feed, Error *error) {
    bool bad_cursor =
        error_is(&feed->failure, ERR_INVALID_ARGUMENT) && json_member(merge->positions, feed->name);

    if (!feed->failure.code || (feed->host && !bad_cursor))
        return 0;
    *error = feed->failure;
    return -EIO;
}

int merge_begin_round(Merge *merge, Error *error) {
    end_round(merge);
    if (merge->request && access_check_key(merge->request, error) < 0)
        return -EIO;
    list_feeds(merge);
    task_each(merge->count, READS_AT_ONCE, read_page, merge);
    for (size_t i = 0; i < merge->count; i++)
        if (check_feed(merge, &merge->feeds[i], error) < 0)
            return -EIO;
    return 0;
}

static json_object *next_record(const Feed *feed) {
    return feed->page ? json_object_array_get_idx(json_member(feed->page, "records"), feed->next)
                      : NULL;
}

/* Reads on until the feed has a record at hand, or no more. */
static int refill(Merge *merge, size_t index, Error *error) {
    Feed *feed = &merge->feeds[index];

    while (feed->page && !next_record(feed)) {
        AUTO_JSON json_object *page = TAKE(feed->page);
        move_to(merge, feed, json_member(page, "cursor"));
        if (!json_flag(page, "more"))
            break;
        if (merge->request && stream_abandoned(&merge->request->stream))
            return -ECANCELED;
        /* Another host may have revoked the key a moment ago. */
        if (merge->request && access_check_key(merge->request, error) < 0)
            return -EIO;
        read_page(index, merge);
        if (loop_now() > merge->called_at + SILENCE_MAX)
            return -EAGAIN;
    }
    return check_feed(merge, feed, error);
}

static uint64_t next_time(const Feed *feed) {
    uint64_t time = 0;

    time_parse_exactly(json_string(next_record(feed), "time"), &time, &(Error){0});
    return time;
}

int merge_next(Merge *merge, RecordKind *ret_kind, json_object **ret, Error *error) {
    Feed *first = NULL;

    merge->called_at = loop_now();
    for (size_t i = 0; i < merge->count; i++) {
        Feed *feed = &merge->feeds[i];
        int r = refill(merge, i, error);
        if (r < 0)
            return r;
        if (feed->page && (!first || (next_time(feed) < next_time(first)) != merge->query.backward))
            first = feed;
    }
    if (!first)
        return 0;
    *ret_kind = first->kind;
    *ret = next_record(first);
    first->next++;
    move_to(merge, first, json_member(*ret, "cursor"));
    json_object_object_del(*ret, "cursor");
    return 1;
}

json_object *merge_missing(const Merge *merge) {
    json_object *missing = json_array();

    for (size_t each = 0; each < merge->hosts.count; each++) {
        const NodeRow *host = &merge->hosts.items[each];
        bool silent = false;
        for (size_t i = 0; i < merge->count; i++)
            silent |= merge->feeds[i].host == host && merge->feeds[i].failure.code;
        if (silent)
            json_object_array_add(missing, json_str(host->name));
    }
    return missing;
}
