/* Decides whether a symbolic link from a guest stays within the copy. */
#pragma once

#include "libipc/fields.h"

/* The tree describes the copy. Its keys are paths from the copy's top, which is "", such as "/a/b".
 * The value for a link is its target, and for anything else it is one of these. It lists files
 * only in the directories that had some before, which are the keys of `occupied`. */
typedef enum TreeKind {
    TREE_FILE = 1,
    TREE_DIRECTORY,
    TREE_LEFT_OUT,
} TreeKind;

/* Whether that is what the tree has at the path. */
bool tree_has(json_object *tree, const char *path, TreeKind kind);

/* Whether the link at that path leads, through any others, to a part of the copy or to a free name
 * in it. The directory is the copy's top, whose earlier files are no part of the copy. */
bool link_stays_inside(json_object *tree, json_object *occupied, int top, const char *path);
