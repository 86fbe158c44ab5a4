/* A project file's setup, and the snapshots that keep its result.
 *
 * Setup sees the last commit and the files that it names. Other uncommitted work comes afterwards,
 * so that no snapshot carries it into a later task. */
#pragma once

#include "cli/work/project_file.h"
#include "cli/work/sending.h"

typedef struct Setup {
    const ProjectFile *file;
    const Repository *repository;
    Strings paths;  /* what it names, as git's pathspecs */
    Buffer entries; /* those in the index of the working files */
    char *record;   /* the path of the file that says which snapshot has the result */
} Setup;

/* `wanted` is the sandbox, as a create describes it. */
int setup_begin(Setup *setup, Api *api, json_object *wanted, Error *error);
void setup_done(Setup *setup);

/* Yields {"snapshot", "manifest"} if this setup has a result from today's template and history, or
 * else NULL.
 */
json_object *setup_recall(const Setup *setup, Api *api, const char *template,
                          json_object *manifest);
/* Yields the manifest of what setup is to see, from the one of everything. */
int setup_narrow(const Setup *setup, json_object *whole, json_object **ret, Error *error);
int setup_run(const ProjectFile *file, const Guest *guest, Error *error);
/* Takes the snapshot. A failure costs only the next task's time, so it is just reported. */
void setup_remember(const Setup *setup, const Guest *guest, const char *template,
                    json_object *manifest);
