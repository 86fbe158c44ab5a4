/* Walks a tree of files for a copy, in memory that does not grow with their number. */
#pragma once

#include <sys/stat.h>

#include "services/common/string_list.h"

typedef struct TreeItem {
    const char *path; /* where it is */
    const char *name; /* what the copy calls it */
    int directory;    /* from which `base` leads to it */
    const char *base;
    struct stat status;
    bool is_top; /* a link there has been followed */
} TreeItem;

typedef struct TreeWalk {
    /* As the shell's patterns. One with a slash is for the path below the top, and any other for a
     * name at any depth. With a slash at its end, it is only for directories. */
    const Strings *excluded;
    int (*visit)(const TreeItem *item, void *userdata); /* a directory before what is in it */
    /* For what cannot be read, and with ESPIPE for a device, socket or FIFO. The walk goes on
     * unless this fails. */
    int (*complain)(const char *path, int number, void *userdata);
    void *userdata;
} TreeWalk;

int tree_walk(const TreeWalk *walk, const char *path, const char *name);
/* The path is relative to the top. */
bool tree_excludes(const Strings *patterns, const char *path, bool is_directory);
