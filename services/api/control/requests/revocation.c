/* Ends the open requests and streams of a key that has been revoked or has expired. */
#include "services/api/control/requests/revocation.h"

#include <sys/socket.h>

#include "services/api/control/common/node.h"
#include "services/api/control/requests/privacy.h"
#include "services/api/store/keys.h"
#include "services/common/clock.h"

#define INTERVAL (500 * MSEC)

static LIST_HEAD(, Request) requests;
static bool in_doubt; /* the database could not say which keys have been revoked */

void revocation_watch(Request *request) {
    LIST_INSERT_HEAD(&requests, request, open);
}

void revocation_unwatch(Request *request) {
    LIST_REMOVE(request, open);
}

/* Its handler then finds that the client has left. A stream of events has one interval to tell its
 * client why. The front resets any other connection, which drops what is queued in both directions.
 */
static void end(Request *request) {
    if (request->revokes)
        return;
    bool may_tell = (request->stream.events || request->delegate >= 0) && !request->revoked_at;
    shutdown(request->stream.fd, may_tell ? SHUT_RD : SHUT_RDWR);
    shutdown(request->delegate, SHUT_RDWR);
    request->revoked_at = loop_now();
}

void revocation_enforce(void) {
    AUTO_JSON json_object *ids = json_empty();
    AUTO_JSON json_object *revisions = NULL;
    Request *request;

    LIST_FOREACH (request, &requests, open)
        if (*request->caller.key_id)
            json_object_object_add(ids, request->caller.key_id, NULL);
    if (json_object_object_length(ids) > 0 &&
        db_keys_find_revisions(ids, &revisions, &(Error){0}) < 0)
        in_doubt = true;
    LIST_FOREACH (request, &requests, open) {
        int64_t revision = json_integer(revisions, request->caller.key_id);
        if (!request->revoked_at &&
            (revision < 0 || revision > request->caller.revision || request_is_shut_out(request)))
            end(request);
    }
}

static void keep_enforcing(void *userdata) {
    Request *request;

    for (;; task_sleep(INTERVAL)) {
        uint64_t now = time_now();

        LIST_FOREACH (request, &requests, open)
            if (request->revoked_at ? loop_now() >= request->revoked_at + INTERVAL
                                    : (request->caller.expiry && request->caller.expiry <= now) ||
                                          request_is_shut_out(request))
                end(request);
    }
}

/* Nothing announces that another host has revoked a key. This has a task of its own, so that a
 * database that hangs does not delay an expiry. */
static void keep_asking(void *userdata) {
    for (;; task_sleep(INTERVAL))
        if (in_cluster() || in_doubt) {
            in_doubt = false;
            revocation_enforce();
        }
}

void revocation_start(void) {
    task_start(keep_enforcing, NULL);
    task_start(keep_asking, NULL);
}
