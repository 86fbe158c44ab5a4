/* Each user's, each project's and each organisation's limits on the number of its sandboxes, on the
 * CPUs and memory of those that have a VM, and on storage. space/space.h enforces the last. */
#pragma once

#include <sys/queue.h>

#include "services/common/id.h"

/* What an operation is about to add. It counts from quota_reserve() until it is released, by when
 * the sandboxes' rows must show it. */
typedef struct Reservation {
    int64_t project_id;
    int64_t sandboxes, cpus, memory_mib;
    char owner[NAME_LENGTH_MAX + 1]; /* or "" */
    LIST_ENTRY(Reservation) link;
} Reservation;

/* By these words in a refusal, programs for E2B know that it is worth waiting. */
#define FULL_FOR_NOW "it has the maximum number of concurrent sandboxes"

/* The error has the code ERR_QUOTA_EXCEEDED. */
int quota_reserve(Reservation *reservation, Error *error);
void quota_release(Reservation *reservation);
#define AUTO_RESERVATION CLEANUP(quota_release)

/* {"sandboxes": limit, ..., "used": {"sandboxes": count, ...}} */
int quota_describe(bool of_organisation, int64_t project_id, json_object **ret, Error *error);
/* Replaces all the limits. */
int quota_set(bool of_organisation, int64_t project_id, json_object *limits, Error *error);
/* The same two for a user of the project's organisation, who has no limit on storage. */
int quota_describe_user(int64_t project_id, const char *user, json_object **ret, Error *error);
int quota_set_user(int64_t project_id, const char *user, json_object *limits, Error *error);
/* Root's. Describes the limits of "organisation", after it has replaced them if there are "limits".
 */
int quota_limit_organisation(json_object *params, json_object **ret, Error *error);
