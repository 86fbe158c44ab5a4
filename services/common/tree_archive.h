/* A tree of files as a stream of tar, in the pax format. Names are bytes, whatever the locale.
 *
 * A report may follow the archive's end: a line for each file that is missing or not whole. It has
 * no NUL, so it is whatever follows the last one. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "services/common/tree_walk.h"

#define REPORT_BYTES_MAX (16 * KIB)
/* In place of an errno, for a file whose size has changed while it was read. */
#define TREE_CHANGED ESTALE

typedef struct Packer {
    const Strings *excluded;
    int (*write)(const void *data, size_t size, void *userdata);
    int (*complain)(const char *path, int number, void *userdata); /* as in TreeWalk */
    void *userdata;
    struct archive *archive;
    int failure; /* of `write` */
    uint64_t files;
} Packer;

void packer_begin(Packer *packer);
int packer_add(Packer *packer, const char *path, const char *name);
/* Takes the result so far. After a failure, the archive gets no end. */
int packer_end(Packer *packer, int result);
/* A line of the report, without its end, allocated. */
char *tree_describe_complaint(const char *path, int number);

/* Reads tar and nothing else. Returns NULL if the stream does not begin as that. */
struct archive *unpacker_open(archive_read_callback *read, void *userdata);
/* Returns 0 at the end, and -EBADMSG for a broken archive. */
int unpacker_next(struct archive *archive, struct archive_entry **ret);
/* A name in an archive as "" or "/a/b", allocated. NULL if it has "..". */
char *unpacker_path(const char *name);
struct timespec unpacker_time(struct archive_entry *entry);

static inline void unpacker_closep(struct archive **archive) {
    archive_read_free(*archive);
}
#define AUTO_UNPACKER CLEANUP(unpacker_closep)
