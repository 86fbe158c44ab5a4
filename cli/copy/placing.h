/* Puts what a sandbox sends below a local directory. The guest chooses every name, so each is
 * resolved one component at a time from there, and no link is ever followed. */
#pragma once

#include <sys/stat.h>

#include "cli/copy/copy.h"

#define IN_A_REPOSITORY "it would change a git repository that exists; copy it to a new directory"

typedef struct Arrival {
    mode_t mode; /* with the type */
    struct timespec modified;
    const char *target; /* of a link */
    /* Writes the contents into an empty file. */
    int (*fill)(Copy *copy, void *source, int fd, Error *error);
    void *source;
} Arrival;

typedef struct Placing {
    Copy *copy;
    int root;              /* the copy's top directory */
    const char *top;       /* the tree's path in the guest, "" for its root */
    json_object *tree;     /* what has been received, as links.h has it */
    json_object *occupied; /* its keys are the tree's directories that had files before */
    json_object *times;    /* of the directories that are new */
} Placing;

/* Makes the top, or takes the directory that is there. */
int placing_begin(Placing *placing, int parent, const char *name, const Arrival *top, Error *error);
/* The path, such as "/a/b", is from the top, or NULL if the guest's is not below that. */
int placing_add(const Placing *placing, const char *path, const char *from, const Arrival *arrival,
                Error *error);
/* Makes the links, since what they lead to is now known. */
int placing_end(const Placing *placing, Error *error);
void placing_done(Placing *placing);

int place_file(Copy *copy, const Arrival *arrival, int directory, const char *name,
               const char *from, Error *error);
bool directory_is_occupied(int directory);

/* old_agent.c: adds the tree from a listing. */
int copy_download_singly(const Placing *placing, Error *error);
