/* Tells gatewayd and credd about each sandbox that has a VM: its policy, and its secrets. Neither
 * keeps that across a restart, so it is told again then. For use in tasks. */
#pragma once

#include "services/api/control/sandbox/sandbox.h"

/* The methods are those that gatewayd may call. */
void egress_start(const IpcMethod *methods);

typedef struct Access {
    int64_t project_id;
    const char *sandbox;   /* may be NULL */
    json_object *policy;   /* may be NULL */
    json_object *secrets;  /* as attachments.h has them, or NULL */
    json_object *required; /* those of them that must exist, or NULL */
    const char *chooser;   /* the user whose own secrets a name may stand for, or NULL */
} Access;

/* Checks it without any effect. Yields, if wanted, what regime_parse() reads. */
int egress_preview(const Access *access, json_object **ret, Error *error);
/* Checks it too, and replaces each element of its `secrets` with one that is pinned. Attachments
 * must have been through this before they are stored. */
int egress_pin(const Access *access, Error *error);

/* Yields the policy with its profiles merged into it. */
int egress_expand(json_object *policy, json_object **ret, Error *error);
/* Fails unless the gateway could be told of one more approval, for that rule. */
int egress_check_room(const Sandbox *sandbox, const char *rule, Error *error);

/* Has credd try a secret as a sandbox in that scope would use it. The path may be NULL. */
int egress_try_secret(int64_t project_id, json_object *scope, json_object *attachment,
                      const char *path, Answer *ret, Error *error);

/* Puts the sandbox's row into effect, if it has a VM and a project. The caller holds its lock. */
int egress_apply(Sandbox *sandbox, Error *error);
/* The same, and after a failure goes on trying in the background. */
int egress_enforce(Sandbox *sandbox, Error *error);
/* The same, all in the background. */
void egress_apply_soon(Sandbox *sandbox);
/* After a secret has changed, for each sandbox of the organisation that has, or has had, one of
 * that name. */
int egress_refresh(const char *organisation, const char *name, Error *error);
