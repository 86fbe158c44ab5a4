/* Volumes, and who has each: one sandbox that writes it, or any number that read it. A sandbox has
 * its volumes for as long as it exists, since its memory has their file systems' state. For use in
 * tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"
#include "services/api/control/space/disks.h"
#include "services/common/guest.h"

#define VOLUME_MIB_MIN 16
#define FIELD_MOUNTS(name, out) FIELD_ARRAY(name, out, OPTIONAL, 0, (int64_t)DRIVES)
#define FIELDS_OF_MOUNT(name, path, read_only)                                                     \
    FIELD_STRING("name", name, REQUIRED, 1, NAME_LENGTH_MAX),                                      \
        FIELD_STRING("path", path, REQUIRED, 1, 1024),                                             \
        FIELD_BOOLEAN("read_only", read_only, OPTIONAL)

/* Mounts, as the row of a sandbox or a snapshot has them. */
bool mount_only_reads(json_object *mount);
bool mount_is_copy(json_object *mount);
/* Checks the path, which is not empty, and gives the mount the next drive of its kind. */
int mounts_add(json_object *mounts, const char *id, const char *name, const char *given,
               bool read_only, Error *error);

/* A size of 0 is the default. */
int volume_create(int64_t project_id, const char *name, int64_t mib, Disk *ret, Error *error);
int volume_find(int64_t project_id, const char *name, Disk *ret, Error *error);
int volume_delete(int64_t project_id, const char *name, Error *error);
/* A row as the API shows it. */
json_object *volume_describe(const DiskRow *volume);

/* Keeps others from the volumes until a sandbox's row has them. */
typedef struct Claim {
    json_object *mounts; /* as that row will have them; NULL if there are none */
    LIST_ENTRY(Claim) link;
} Claim;

/* Takes [{"name", "path", "read_only"}], which may be NULL. */
int volumes_claim(int64_t project_id, json_object *wanted, Claim *claim, Error *error);
/* Fails if any sandbox has the volume. */
int volume_claim_alone(const Disk *volume, Claim *claim, Error *error);
void claim_done(Claim *claim);
#define AUTO_CLAIM CLEANUP(claim_done)

/* Has the guest mount those that it has not. */
int volumes_mount(Sandbox *sandbox, Error *error);
bool sandbox_writes_volumes(const Sandbox *sandbox);
/* Those of the project, and not only copies of its own. */
bool sandbox_writes_shared_volumes(const Sandbox *sandbox);
