/* Builds of templates: their rows, their logs, and the tasks that carry them out. A build goes on
 * without its client. For use in tasks. */
#pragma once

#include "services/api/control/lifecycle/versions.h"
#include "services/api/store/builds.h"
#include "services/common/buffer.h"
#include "services/common/task.h"

#define BUILD_TIMEOUT_MS (INT64_C(3600) * 1000)

typedef struct Build {
    BuildRow row;
    /* As POST /builds takes it, checked. In place of a source it may have "nodes" (steps.h). A
     * secret that "spent_secret" names is deleted at the end. "key" is the id of the API key that
     * asked for it, unless Bulkhead itself did, and "user_id" its user's. "triggers" gets the
     * ONBUILD instructions of each image that has some, by its name. */
    json_object *order;
    const char *id;
    int64_t project_id;
    char step[32]; /* what the E2B API calls the one under way */

    uint64_t deadline; /* from when its turn has come */
    bool cancelled;
    Buffer line; /* the log's last, which has not ended */
    int64_t lines;
    bool quiet; /* the commands' output is no longer kept */
    LIST_ENTRY(Build) link;
} Build;

/* Makes one that waits. Of the order, it takes "tags", "cpus" and "memory_mib". */
int build_create(int64_t project_id, const char *reference, json_object *order, BuildRow *ret,
                 Error *error);
/* If its project runs enough builds already, it waits for its turn. */
int build_start(const BuildRow *row, json_object *order, Error *error);
/* Returns once it has ended. */
int build_cancel(const char *id, Error *error);
/* The same for all on this host that the user has started. */
int builds_cancel_of(int64_t user_id, Error *error);
/* Returns whether it has ended by the deadline. */
bool build_await(const char *id, uint64_t deadline);
/* Yields a build on this host that will make what the reference names, if there is one. */
bool build_find_running(int64_t project_id, const char *reference, BuildRow *ret);

/* By its id, or by E2B's. */
int build_find(int64_t project_id, const char *id, BuildRow *ret, Error *error);
json_object *build_describe(const BuildRow *row);

/* Raised, and counted, when any build has logged or ended. */
extern Event builds_progressed;
extern uint64_t builds_changes;

/* For steps.c. The first two fit a Workshop, and take the build. */
int build_log(void *userdata, const char *data, size_t size, Error *error);
int build_check(void *userdata, Error *error);
int build_say(Build *build, Error *error, const char *format, ...) PRINTF(3, 4);
/* Logs what that workshop was denied, if a record of any arrives by the deadline. */
void build_say_denial(Build *build, const char *sandbox, uint64_t deadline);
