/* The repository in a sandbox, and the scripts that run there. What comes back is the guest's word.
 */
#pragma once

#include "cli/work/repository.h"
#include "services/common/id.h"
#include "services/common/string_list.h"

typedef struct Guest {
    Api *api;
    char id[ID_SIZE];
    char *name;      /* the sandbox's, or its id */
    char *user;      /* its template's, or NULL for root */
    char *directory; /* as ~/NAME */
    char *start;     /* the commit by which a repository is known to be this one */
    char *base;      /* the commit that `diff` compares with */
} Guest;

/* Reads the sandbox as the API describes it. Fails for one that `work` has not made. */
int guest_from(Api *api, json_object *sandbox, Guest *guest, Error *error);
/* Reads only its id and its user. */
void guest_identify(Guest *guest, json_object *sandbox);
/* Fails unless the module is the repository that the sandbox has, or a clone of it. */
int guest_check_origin(const Guest *guest, const Module *top, Error *error);
/* The label by which a sandbox remembers those, where its guest cannot change them. */
void guest_label(const Guest *guest, json_object *labels);
void guest_done(Guest *guest);

/* The text of one of the scripts in cli/work/scripts. */
const char *guest_script(const char *name);

typedef struct GuestRun {
    const char *script;
    const char *const *words; /* may be NULL */
    const char *below;        /* where it runs, from the top; may be NULL */
    int output;               /* a descriptor for its stdout. With 0, that is shown like stderr. */
    uint64_t output_max;
} GuestRun;

/* Returns the exit status. Its stderr goes to ours, without control characters. */
int guest_run(const Guest *guest, const GuestRun *run, Error *error);
/* Prints a guest's line so that it cannot drive the terminal. It changes the text. */
void guest_print_line(char *line, size_t size, FILE *out);
