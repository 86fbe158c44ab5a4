/* The developer's repository, with its submodules. Nothing here changes a working file, the index
 * or a ref. */
#pragma once

#include "cli/client/api.h"
#include "cli/work/programs.h"

/* The repository itself, or a submodule that is checked out. */
typedef struct Module {
    char *path; /* from the top: ".", or such as "./lib/a" */
    char *directory, *git_directory, *real_index, *object_format;
    char *head;       /* NULL before the first commit */
    char *branch;     /* as refs/heads/NAME, or NULL */
    Strings children; /* the paths of its own submodules, from itself */
    /* From repository_capture(): the working files that git does not ignore, as an index of our own
     * and as a commit, which is the head or a child of it. */
    char *index_variable, *state;
} Module;

typedef struct Repository {
    Module *modules; /* each before its submodules; the first is the top */
    size_t count;
    char *name;    /* of its directory in a sandbox */
    char *scratch; /* a directory in git's own, for as long as this is open */
} Repository;

/* The allocated top of the work tree that the directory is in, or NULL. It runs nothing. */
char *repository_find(const char *directory);
/* Root becomes the owner of the top, since git runs what a repository's settings name, and so
 * that what it writes is the owner's. */
int repository_become_owner(Api *api, const char *top, Error *error);
/* It begins with that. The top may be NULL, which is an error. */
int repository_open(Api *api, const char *top, Repository *repository, Error *error);
/* Either of these finds the submodules. The second also takes the state of every module. */
int repository_list_modules(Repository *repository, Error *error);
int repository_capture(Repository *repository, Error *error);
const Module *repository_child(const Repository *repository, const Module *module, size_t index);
void repository_done(Repository *repository);

/* Yields a commit of that tree, always the same one: the module's head, or else a child of it. */
int module_commit(const Module *module, const char *tree, char **ret, Error *error);
/* Adds those lines of the text that name an object of the module, each after a caret. */
int module_exclude_known(const Module *module, const char *names, Buffer *out, Error *error);
/* A name for a sandbox or a template, from any text. Allocated. */
char *name_from(const char *text, size_t most);
