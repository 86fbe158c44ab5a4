/* What api and volumed's mover agree on. api calls and the mover answers, never the other way.
 * services/volumed/mover/job.h lists the methods. */
#pragma once

#include "libipc/fields.h"
#include "services/common/settings.h"

/* A job's connections to the object store. Each has one object's bytes at a time: its body. */
#define LANES 8

#define CHUNK_BYTES MIB
/* The latest that this release reads. */
#define MANIFEST_FORMAT 2
#define MANIFEST_BYTES_MAX (128 * MIB)
/* An object's name in the store, which is a UUID. */
#define PLACE_SIZE sizeof("00000000-0000-0000-0000-000000000000")
#define PLACE_LETTERS "0123456789abcdef-"
#define PLACES_AT_ONCE 1024
/* Of a body that passes through a message, in base64. credd's audit pieces are smaller. */
#define SMALL_BODY_MAX (44 * KIB)

/* The manifests of a fetch: its own, and those of the seeds that its files begin as. */
typedef enum ManifestRole {
    MANIFEST_WANTED,
    MANIFEST_TEMPLATE,
    MANIFEST_LAYER
} ManifestRole;

#define COPY_DAMAGED(error, id, how)                                                               \
    ERROR_SET(error, ERR_SNAPSHOT_DAMAGED, "the object store's copy of %s is damaged: " how, id)

/* A file of a copy that is being fetched. */
typedef struct FileTraits {
    int64_t size, seconds, nanoseconds;
    bool seeded;
} FileTraits;

static inline int file_traits_parse(json_object *object, FileTraits *ret, Error *error) {
    return JSON_UNPACK(object, error,
                       FIELD_INTEGER("size", &ret->size, REQUIRED, 0, DISK_MIB_MAX * (int64_t)MIB),
                       FIELD_INTEGER("seconds", &ret->seconds, REQUIRED, 0, INT64_MAX / 2),
                       FIELD_INTEGER("nanoseconds", &ret->nanoseconds, REQUIRED, 0, 999999999),
                       FIELD_BOOLEAN("seeded", &ret->seeded, OPTIONAL));
}
