/* Watching a directory: as a stream, or by polling a watcher, which lives in the guest. An old
 * agent has no watchers, so there each is a connection that nobody reads between polls. */
#include "services/api/worker/envd/envd.h"
#include "services/common/id.h"

#define WATCHERS_PER_SANDBOX 32
/* After the id of a watcher in the guest, whose events are to have their entries. */
#define WITH_ENTRIES "-entries"
#define BYTES_PER_POLL MIB
/* For the rest of the events to follow one that has arrived. */
#define QUIET (10 * MSEC)

typedef struct Watch {
    FileCall call;
    char *top; /* the directory's whole path */
    bool recursive, with_entries;
} Watch;

typedef struct Watcher {
    Watch watch;
    char id[ID_SIZE];
    LIST_ENTRY(Watcher) link;
} Watcher;

static LIST_HEAD(, Watcher) watchers;
static size_t watcher_count;

static void watch_done(Watch *watch) {
    file_call_done(&watch->call);
    free(watch->top);
}

static int watch_prepare(const Rpc *rpc, Watch *watch, Error *error) {
    AUTO_JSON json_object *entry = NULL;
    const char *path = "";

    /* A guest has no network mounts but those that it makes itself. */
    if (JSON_UNPACK(rpc->body, error, FIELD_STRING("path", &path, OPTIONAL, 0, PATH_MAX - 1),
                    FIELD_BOOLEAN("recursive", &watch->recursive, OPTIONAL),
                    FIELD_BOOLEAN("includeEntry", &watch->with_entries, OPTIONAL),
                    FIELD_BOOLEAN("allowNetworkMounts", &(bool){false}, OPTIONAL)) < 0 ||
        envd_describe(rpc, path, &entry, error) < 0)
        return -EINVAL;
    watch->top = must(strdup(json_string(entry, "path")));
    watch->call = ROOT_FILE_CALL(rpc->job, watch->top, rpc->user);
    return 0;
}

static int watch_begin(const Rpc *rpc, Watch *watch, Error *error) {
    int r = watch_prepare(rpc, watch, error);

    /* envd sets the owner of each file that it writes, and programs count the events. */
    return r < 0 ? r : file_watch(&watch->call, watch->recursive, true, error);
}

static int next_event(const Rpc *rpc, Watch *watch, uint64_t patience, json_object **ret,
                      Error *error) {
    static const char *const types[] = {[CHANGE_CREATE] = "EVENT_TYPE_CREATE",
                                        [CHANGE_WRITE] = "EVENT_TYPE_WRITE",
                                        [CHANGE_REMOVE] = "EVENT_TYPE_REMOVE",
                                        [CHANGE_RENAME] = "EVENT_TYPE_RENAME",
                                        [CHANGE_CHMOD] = "EVENT_TYPE_CHMOD"};
    FrameChange kind = CHANGE_OVERFLOW;
    json_object *entry = NULL;
    const char *path = "";

    int r = file_next_change(&watch->call, patience, &kind, &path, error);
    if (r < 0)
        return r;
    if (kind == CHANGE_OVERFLOW)
        return ERROR_SET(error, ERR_TOO_LARGE,
                         "events were lost, since they were not read in time");
    if (strlen(path) >= PATH_MAX)
        return UNEXPECTED(error);
    const char *name = after_prefix(path, watch->top);
    if (watch->with_entries)
        envd_describe(rpc, path, &entry, &(Error){0});
    *ret = JSON_PACK({"name", json_from_guest(name ? name + (*name == '/') : path)},
                     {"type", json_str(types[kind])}, {"entry", entry});
    return 0;
}

int envd_watch(Rpc *rpc, Error *error) {
    CLEANUP(watch_done) Watch watch = {FILE_CALL(NULL, NULL, NULL)};
    json_object *event = NULL;

    int r = watch_begin(rpc, &watch, error) < 0
                ? -EINVAL
                : rpc_send(rpc, JSON_PACK({"start", json_empty()}), error);
    while (r >= 0) {
        r = rpc_patience(rpc) ? next_event(rpc, &watch, rpc_patience(rpc), &event, error)
                              : -ETIMEDOUT;
        if (r == -ETIMEDOUT)
            r = rpc_keep_alive(rpc, JSON_PACK({"keepalive", json_empty()}), error);
        else if (r >= 0)
            r = rpc_send(rpc, JSON_PACK({"filesystem", event}), error);
    }
    return r;
}

/* The watchers of an old agent */

bool watchers_exist(void) {
    return watcher_count > 0;
}

static void watcher_free(Watcher *watcher) {
    LIST_REMOVE(watcher, link);
    watcher_count--;
    watch_done(&watcher->watch);
    free(watcher);
}

static int create_here(Rpc *rpc, Error *error) {
    Watcher *watcher = NEW(Watcher);
    FileCall *call = &watcher->watch.call;

    *call = FILE_CALL(NULL, NULL, NULL);
    int r = watch_begin(rpc, &watcher->watch, error);
    LIST_INSERT_HEAD(&watchers, watcher, link);
    if (++watcher_count > WATCHERS_PER_SANDBOX && r >= 0)
        r = ERROR_SET(error, ERR_QUOTA_EXCEEDED, "a sandbox may have %d watchers; stop one",
                      WATCHERS_PER_SANDBOX);
    if (r < 0) {
        watcher_free(watcher);
        return r;
    }
    /* It outlives this request. */
    call->agent.job = NULL;
    call->user = NULL;
    id_generate(watcher->id);
    return rpc_send(rpc, JSON_PACK({"watcherId", json_str(watcher->id)}), error);
}

/* Yields the id, and the watcher if that is kept here. */
static int watcher_find(const Rpc *rpc, const char **ret_id, Watcher **ret, Error *error) {
    Watcher *watcher;

    if (JSON_UNPACK(rpc->body, error, FIELD_STRING("watcherId", ret_id, REQUIRED, 0, 256)) < 0)
        return -EINVAL;
    LIST_FOREACH (watcher, &watchers, link)
        if (streq(watcher->id, *ret_id))
            break;
    if (watcher && watcher->watch.call.agent.job)
        return ERROR_SET(error, ERR_CONFLICT, "the watcher is being polled");
    *ret = watcher;
    return 0;
}

static int drain(const Rpc *rpc, Watch *watch, json_object *events, Error *error) {
    AUTO_JSON json_object *entry = NULL;
    size_t bytes = 0;

    /* By the time that the guest has answered this, it has reported what the client did before. */
    int r = envd_describe(rpc, "/", &entry, error);
    while (r >= 0 && json_object_array_length(events) < CHANGES_PER_POLL &&
           bytes < BYTES_PER_POLL) {
        json_object *event = NULL;
        r = next_event(rpc, watch, json_object_array_length(events) > 16 ? MSEC : QUIET, &event,
                       error);
        if (r >= 0) {
            bytes += strlen(json_text(event));
            json_object_array_add(events, event);
        }
    }
    return r == -ETIMEDOUT ? 0 : r;
}

static int poll_here(const Rpc *rpc, Watcher *watcher, json_object *events, Error *error) {
    Agent *agent = &watcher->watch.call.agent;

    agent->job = rpc->job;
    int r = drain(rpc, &watcher->watch, events, error);
    agent->job = NULL;
    buffer_release(&agent->in);
    return r;
}

/* Watchers */

int envd_watcher_create(Rpc *rpc, Error *error) {
    CLEANUP(watch_done) Watch watch = {FILE_CALL(NULL, NULL, NULL)};
    char id[ID_SIZE];

    if (watch_prepare(rpc, &watch, error) < 0)
        return -EINVAL;
    id_generate(id);
    AUTO_FREE char *name = text_format("%s%s", id, watch.with_entries ? WITH_ENTRIES : "");
    if (file_watcher_create(&watch.call, name, watch.recursive, error) < 0)
        return error_is(error, ERR_NOT_IMPLEMENTED) ? create_here(rpc, error) : -EINVAL;
    return rpc_send(rpc, JSON_PACK({"watcherId", json_str(name)}), error);
}

static int explain_absence(Error *error) {
    return error_is(error, ERR_NOT_IMPLEMENTED)
               ? ERROR_SET(error, ERR_NOT_FOUND,
                           "there is no such watcher; a pause ends those of an old agent")
               : -EINVAL;
}

static int poll_guest(const Rpc *rpc, const char *id, json_object *events, Error *error) {
    CLEANUP(watch_done)
    Watch watch = {ROOT_FILE_CALL(rpc->job, "/", rpc->user),
                   .with_entries = strstr(id, WITH_ENTRIES)};
    json_object *event = NULL;
    Entry directory;

    if (file_watcher_poll(&watch.call, id, &directory, error) < 0)
        return explain_absence(error);
    watch.call.path = watch.top = must(strdup(directory.path));
    while (next_event(rpc, &watch, AGENT_PATIENCE, &event, error) >= 0) {
        json_object_array_add(events, event);
        if (json_length(events) > CHANGES_PER_POLL)
            return UNEXPECTED(error);
        if (job_charge(rpc->job, error) < 0)
            return -ENOMEM;
    }
    return watch.call.agent.frame.type == FRAME_END ? 0 : -EIO;
}

int envd_watcher_poll(Rpc *rpc, Error *error) {
    AUTO_JSON json_object *events = json_array();
    Watcher *watcher = NULL;
    const char *id = "";

    if (watcher_find(rpc, &id, &watcher, error) < 0 ||
        (watcher ? poll_here(rpc, watcher, events, error) : poll_guest(rpc, id, events, error)) < 0)
        return -EINVAL;
    return rpc_send(rpc, JSON_PACK({"events", TAKE(events)}), error);
}

int envd_watcher_remove(Rpc *rpc, Error *error) {
    AUTO_FILE_CALL FileCall call = ROOT_FILE_CALL(rpc->job, "/", rpc->user);
    Watcher *watcher = NULL;
    const char *id = "";

    if (watcher_find(rpc, &id, &watcher, error) < 0)
        return -EINVAL;
    if (watcher)
        watcher_free(watcher);
    else if (file_watcher_remove(&call, id, error) < 0)
        return explain_absence(error);
    return rpc_send(rpc, json_empty(), error);
}
