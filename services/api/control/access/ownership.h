/* Who may do what with a sandbox or a snapshot that belongs to a user. */
#pragma once

#include "services/api/control/access/keys.h"

/* Among the names that something is shared with, it stands for the whole project. */
#define EVERYONE "*"
#define SHARES_MAX 64

typedef struct Ownership {
    const char *owner; /* "" for what is the whole project's */
    json_object *shared_with;
} Ownership;

/* Takes a pointer to a sandbox's or a snapshot's row. */
#define OWNERSHIP(row) ((Ownership){(row)->owner, (row)->shared_with})

typedef enum Need {
    NEED_SEE,    /* to know that it exists, and to read its records */
    NEED_STOP,   /* to pause, suspend or quarantine it */
    NEED_DELETE, /* which those that it is shared with may not */
    NEED_USE,    /* to read or change what is in it, or what it may reach */
} Need;

typedef enum Standing {
    STANDING_HIDDEN, /* the caller is told what it would be told if there were no such thing */
    STANDING_REFUSED,
    STANDING_NEEDS_REASON,
    STANDING_ALLOWED,
} Standing;

/* The caller's role has been checked against the method already. */
Standing ownership_decide(const Caller *caller, Ownership of, Need need);
