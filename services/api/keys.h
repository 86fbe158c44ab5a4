/* API keys, and the projects that they open. Only a key's hash is stored. */
#pragma once

#include "services/api/projects.h"

/* Each may do all that those before it may. */
typedef enum Role {
    ROLE_AUDITOR, /* reads what there is, and changes nothing */
    ROLE_USER,
    ROLE_ADMIN, /* also manages the organisation: its projects, keys, quotas and secrets */
} Role;

const char *role_name(Role role);

/* Whose request it is. */
typedef struct Caller {
    Project project;
    Role role;
    char key_id[ID_SIZE];
} Caller;

/* Whether any part of the text has the shape of a key. */
bool key_is_within(const char *text);
int key_authenticate(const char *key, Caller *ret, Error *error);

/* Root calls these on the administration socket, without a caller, and for any organisation. */
int key_create(const Caller *caller, json_object *params, json_object **ret, Error *error);
/* What key_create() yields, without the key itself. */
json_object *key_summary(json_object *created);
int key_list(const Caller *caller, json_object *params, json_object **ret, Error *error);
int key_revoke(const Caller *caller, const char *id, Error *error);
