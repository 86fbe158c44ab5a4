/* Which blocks of each snapshot's memory have been read lately. */
#include "services/volumed/verified.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/queue.h>

#include "services/common/blocks.h"
#include "services/common/buffer.h"
#include "services/common/clock.h"
#include "services/common/storage.h"
#include "services/volumed/extents.h"

#define VALID_FOR (SEC * 24 * 3600)
/* For them all. The oldest are forgotten, which costs only time. */
#define BYTES_MAX (32 * MIB)

typedef struct Reading {
    char id[ID_SIZE];
    uint64_t time;  /* of the last that left nothing out */
    Buffer extents; /* in the file's order */
    TAILQ_ENTRY(Reading) link;
} Reading;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, Reading) readings = TAILQ_HEAD_INITIALIZER(readings);
static size_t bytes;

static Reading *find(const char *id) {
    Reading *each;

    TAILQ_FOREACH (each, &readings, link)
        if (streq(each->id, id))
            break;
    return each;
}

static void drop(Reading *reading) {
    if (!reading)
        return;
    TAILQ_REMOVE(&readings, reading, link);
    bytes -= sizeof(*reading) + reading->extents.capacity;
    buffer_done(&reading->extents);
    free(reading);
}

static void remember(const char *id, uint64_t time, const Buffer *extents) {
    Reading *reading = NEW(Reading);

    TEXT_COPY(reading->id, id);
    reading->time = time;
    buffer_append(&reading->extents, extents->data, extents->size);
    pthread_mutex_lock(&lock);
    drop(find(id));
    TAILQ_INSERT_TAIL(&readings, reading, link);
    for (bytes += sizeof(*reading) + reading->extents.capacity; bytes > BYTES_MAX;)
        drop(TAILQ_FIRST(&readings));
    pthread_mutex_unlock(&lock);
}

/* Returns the reading's time, or 0 if there is none that still counts. */
static uint64_t recall(const char *id, Buffer *extents) {
    pthread_mutex_lock(&lock);
    const Reading *reading = find(id);
    uint64_t time = reading && time_now() - reading->time < VALID_FOR ? reading->time : 0;
    if (time)
        buffer_append(extents, reading->extents.data, reading->extents.size);
    pthread_mutex_unlock(&lock);
    return time;
}

void verified_inherit(const char *id, const char *ancestor) {
    AUTO_BUFFER Buffer extents = {0};
    uint64_t time = recall(ancestor, &extents);

    if (time)
        remember(id, time, &extents);
}

void verified_assume(const Volume *snapshot) {
    AUTO_CLOSE int fd = store_open_file(snapshot, FILE_MEMORY, O_RDONLY);
    AUTO_BUFFER Buffer extents = {0};

    if (fd >= 0 && file_list_extents(fd, &extents) >= 0)
        remember(snapshot->id, time_now(), &extents);
}

void verified_forget(const char *id) {
    pthread_mutex_lock(&lock);
    drop(find(id));
    pthread_mutex_unlock(&lock);
}

static Extent extent_at(const Buffer *extents, size_t place) {
    Extent extent;

    memcpy(&extent, extents->data + place, sizeof(extent));
    return extent;
}

/* A later snapshot has parts of its ancestor's extents, and never more of one. The place among the
 * known ones only moves forward. */
static bool is_known(const Extent *extent, const Buffer *known, size_t *place) {
    for (; *place < known->size; *place += sizeof(Extent)) {
        const Extent old = extent_at(known, *place);
        if (old.offset + old.length > extent->offset)
            return !extent->pending && !extent->packed && !old.pending && !old.packed &&
                   old.offset <= extent->offset &&
                   extent->offset + extent->length <= old.offset + old.length &&
                   extent->start - old.start == extent->offset - old.offset;
    }
    return false;
}

static int read_extent(int fd, const Extent *extent, char *chunk) {
    int r = 0;

    for (uint64_t done = 0; r >= 0 && done < extent->length; done += BLOCKS_CHUNK)
        r = blocks_read(fd, chunk, MIN_OF(extent->length - done, BLOCKS_CHUNK),
                        (off_t)(extent->offset + done));
    return r;
}

int verified_read_memory(const Volume *snapshot) {
    AUTO_CLOSE int fd = store_open_file(snapshot, FILE_MEMORY, O_RDONLY);
    AUTO_FREE char *chunk = must(malloc(BLOCKS_CHUNK));
    AUTO_BUFFER Buffer known = {0};
    AUTO_BUFFER Buffer extents = {0};
    AUTO_BUFFER Buffer unread = {0};
    uint64_t time = recall(snapshot->id, &known);
    size_t place = 0;

    int r = fd < 0 ? fd : file_list_extents(fd, &extents);
    /* The drive gets them all at once, and nothing between them is read ahead. */
    posix_fadvise(fd, 0, 0, time ? POSIX_FADV_RANDOM : POSIX_FADV_SEQUENTIAL);
    for (size_t at = 0; r >= 0 && at < extents.size; at += sizeof(Extent)) {
        const Extent extent = extent_at(&extents, at);
        if (is_known(&extent, &known, &place))
            continue;
        buffer_append(&unread, &extent, sizeof(extent));
        posix_fadvise(fd, (off_t)extent.offset, (off_t)extent.length, POSIX_FADV_WILLNEED);
    }
    for (size_t at = 0; r >= 0 && at < unread.size; at += sizeof(Extent)) {
        const Extent extent = extent_at(&unread, at);
        r = read_extent(fd, &extent, chunk);
    }
    if (r >= 0)
        remember(snapshot->id, time ? time : time_now(), &extents);
    return r;
}
