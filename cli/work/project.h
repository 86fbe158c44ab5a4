/* Makes a sandbox from a project file and a repository. */
#pragma once

#include "cli/work/project_file.h"
#include "cli/work/sending.h"

typedef struct Project {
    Api *api;
    const Arguments *arguments;
    char *top; /* of the repository, or else the file's directory */
    bool has_git;
    bool sends; /* the repository goes into the sandbox, for `work` or for setup */
    ProjectFile file;
    Repository repository; /* open only if it is needed */
    Arguments options;     /* the file's, and then the command line's */
    json_object *wanted;   /* the same, as a create's body */
} Project;

/* Reads the file that --file names and asks about it. With `sends`, which is for `work`, the file
 * is optional and the repository is this directory's. */
int project_open(Project *project, bool sends, Error *error);
void project_done(Project *project);
#define AUTO_PROJECT CLEANUP(project_done)

/* Makes the sandbox. A failure leaves no sandbox. For `unattended`, see sandbox_create(). */
int project_create(Project *project, uint64_t unattended, Guest *guest, Error *error);
/* Says at which addresses its ports are. */
void project_show_ports(const Project *project, const char *id);
