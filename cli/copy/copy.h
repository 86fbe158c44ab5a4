/* What the two directions of `bulkhead cp` share. */
#pragma once

#include "cli/commands/sandboxes.h"

typedef struct Copy {
    Api api;
    char sandbox[ID_SIZE];
    const char *user;
    const Strings *excluded;
    bool unsafe_links, no_landlock;
    uint64_t files, bytes;
    uint64_t unsized_bytes; /* received for files that announced no size */
    uint64_t shown_at;
    bool watched; /* stderr is a terminal */
    bool shown;
    bool incomplete;
} Copy;

/* With several sources, the destination is a directory. On this side, "-" is a stream of tar. */
int copy_upload(Copy *copy, const Strings *from, const char *to, Error *error);
int copy_download(Copy *copy, const Strings *from, const char *to, Error *error);
/* old_agent.c: a request for each file, for a sandbox whose agent knows no archives. */
int copy_upload_singly(Copy *copy, const char *from, const char *to, Error *error);

/* The allocated path of a request about a file. The suffix is what follows "/files". */
char *copy_path(const Copy *copy, const char *suffix, const char *path);
int copy_stat(Copy *copy, const char *path, json_object **ret, Error *error);
/* The request for a tree as an archive, with a report. */
char *copy_archive_path(const Copy *copy, const char *path);
/* The exact bytes of an entry's member that may not be UTF-8, allocated. */
char *entry_bytes(json_object *entry, const char *member);
/* Whether the entry is a directory, or a link to one. */
bool entry_leads_to_directory(json_object *entry);
/* The allocated name that a source gets in a directory: "." if it stands for its contents. */
char *copy_name(const char *source);

/* Counts bytes that have been copied. */
void copy_advance(Copy *copy, uint64_t bytes);
/* Says what the copy lacks. It goes on, and fails at the end. */
void copy_warn(Copy *copy, const char *format, ...) PRINTF(2, 3);
/* The same for each line of an archive's report. */
void copy_report(Copy *copy, Buffer *report);
/* A TreeWalk's `complain`, for a Copy. */
int copy_complain(const char *path, int number, void *copy);
/* Says that a device, socket or FIFO is left out. */
void copy_skip(Copy *copy, const char *path);
