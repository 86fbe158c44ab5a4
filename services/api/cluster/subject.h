/* What a request is about, as far as that decides which host serves it. */
#pragma once

#include "services/api/server.h"
#include "services/common/cluster.h"

typedef enum SubjectKind {
    SUBJECT_NONE, /* any host will do */
    SUBJECT_SANDBOX,
    SUBJECT_NODE,
    SUBJECT_CREATE,
} SubjectKind;

typedef struct Subject {
    SubjectKind kind;
    char sandbox[ID_SIZE];
    bool wakes; /* the request may want its VM */
    char node[NODE_NAME_SIZE];
    json_object *body; /* of a create */
} Subject;

/* Where it has to read the body, it authenticates first, and leaves the body in the request. A
 * request that will be refused anyway is about nothing. */
int subject_find(Request *request, Subject *subject, Error *error);

void subject_done(Subject *subject);
#define AUTO_SUBJECT CLEANUP(subject_done)
