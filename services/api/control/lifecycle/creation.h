/* Makes sandboxes: from a pool, a template or a snapshot, or as forks. For use in tasks. */
#pragma once

#include "services/api/control/lifecycle/lifecycle.h"
#include "services/api/store/templates.h"

#define FORKS_MAX 64

typedef struct SandboxOptions {
    int64_t project_id;
    const char *name;
    const char *owner;                  /* or NULL */
    const char *chooser;                /* see Access */
    const char *template;               /* NULL for `base`, or with a snapshot */
    const char *snapshot;               /* its id */
    bool boots;                         /* from the snapshot's disk, without its memory */
    int64_t cpus, memory_mib, disk_mib; /* 0 for the default */
    json_object *env, *labels;
    json_object *egress, *secrets; /* each in its normal form, or NULL */
    int64_t secret_rate;
    json_object *volumes; /* as volumes_claim() takes them */
    json_object *columns; /* CHANGES() to its row, or NULL */
    const char *idempotency_key, *request_sha256;
    /* In place of version_find(), for one who would rather build a template than do without. */
    int (*find_template)(int64_t project_id, const char *reference, VersionRow *ret, Error *error);
} SandboxOptions;

/* Returns once the sandbox can run a command. A failure leaves nothing. */
int sandbox_create(const SandboxOptions *options, Sandbox **ret, Error *error);

/* Makes all of the copies or none. Their rows are the parent's, but for the columns, if any. Of
 * several, each has its number after the name. A copy for another owner gets none of the secrets
 * that are the first owner's or the parent's own. */
int sandbox_fork(Sandbox *parent, size_t count, json_object *columns, Sandboxes *ret, Error *error);

/* Makes a sandbox of no project, from the owner's template, warms it up and pauses it. */
int sandbox_create_pooled(int64_t owner, const char *template, const Shape *shape, Sandbox **ret,
                          Error *error);
