/* A row of the table of methods, which says who may do what. */
#pragma once

#include "libipc/text.h"

/* Who may call it. credentials.c checks each. */
typedef enum Audience {
    FOR_ANYONE = 1,
    /* With an API key. Each role may do all that those before it may. */
    FOR_AUDITORS,
    FOR_USERS,
    FOR_STOPPERS, /* users; and an admin needs no reason to do this to what is private */
    FOR_OWNERS,   /* the same, but not the users with whom it is only shared */
    FOR_PROJECT_ADMINS,
    FOR_ADMINS,
    FOR_OPERATORS, /* any role in root's own organisation, for what is about the whole host */
    /* With a token, which opens one thing on behalf of a user's key. */
    FOR_PORT_TOKENS, /* or the key itself */
    FOR_E2B_PORT_TOKENS,
    FOR_SANDBOX_TOKENS,
    FOR_SANDBOX_PROBES, /* the same, and a refusal says only that the sandbox was not found */
    FOR_SIGNED_URLS,    /* or the sandbox's token */
    FOR_VOLUME_TOKENS,
    FOR_UPLOAD_TICKETS,
} Audience;

/* What it is about. That decides which host of a cluster serves it. */
typedef enum Subject {
    ABOUT_PROJECT, /* any host will do */
    ABOUT_CALLER,  /* and any project that the key opens */
    /* The request's first id is a sandbox's. For the first two, it must be open to the caller, and
     * the handler gets it. */
    ABOUT_SANDBOX,
    ABOUT_GUEST,      /* the request may wake it */
    ABOUT_SANDBOX_ID, /* it may have been deleted */
    ABOUT_NEW_SANDBOX,
    ABOUT_QUERY_SANDBOX, /* if the query names one */
    ABOUT_BODY_SANDBOX,
    ABOUT_APPROVAL,
    ABOUT_NEW_BUILD,
    ABOUT_BUILD,
    ABOUT_CACHE, /* the project's uploads and layers */
    ABOUT_TICKET,
    ABOUT_VOLUMES,
    ABOUT_VOLUME,
} Subject;

struct Request;
/* Either answers, or fails and leaves the answer to the front. */
typedef int (*RequestHandler)(struct Request *request, Error *error);

typedef struct Method {
    const char *name;
    Audience audience;
    Subject subject;
    const char *action; /* in the audit record; without one, only a refusal is recorded */
    RequestHandler handler;
} Method;

/* A row without an audience or a subject does not compile. */
#define METHOD(name, audience, subject, action, handler)                                           \
    { name, FOR_##audience, ABOUT_##subject, action, handler }

static inline bool method_names_sandbox(const Method *method) {
    return method->subject >= ABOUT_SANDBOX && method->subject <= ABOUT_SANDBOX_ID;
}
