/* bulkhead.yaml. It comes with a repository, so whoever wrote it may be hostile. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"
#include "services/common/digest.h"

#define PROJECT_FILE "bulkhead.yaml"
#define PROJECT_FILE_MAX (64 * KIB)

typedef struct ProjectFile {
    char *path; /* NULL if there is none */
    char digest[DIGEST_TEXT_SIZE];
    Arguments options; /* what it says for `create` */
    /* Paths are from the top of the repository, and have no "..". */
    char *dockerfile;
    Strings ports, setup, setup_files;
    json_object *sinks; /* each under its name, or NULL. Only `sink add` reads them */
} ProjectFile;

/* Both begin an error with the file's name and the line. The first is pure. */
int project_file_parse(const char *path, const char *text, size_t size, ProjectFile *file,
                       Error *error);
/* Reads that file, and nothing that it names. */
int project_file_read(const char *path, ProjectFile *file, Error *error);
/* Without a path it reads the one at the top, if there is one. */
int project_file_load(const char *top, const char *path, ProjectFile *file, Error *error);
void project_file_done(ProjectFile *file);

bool path_stays_below(const char *path);
