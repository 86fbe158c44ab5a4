/* API keys, and the projects that they open. Only a key's hash is stored. */
#pragma once

#include "services/common/id.h"

/* Whose request it is. */
typedef struct Caller {
    int64_t project_id;
    char key_id[ID_SIZE];
    char organisation[NAME_LENGTH_MAX + 1];
    char project[NAME_LENGTH_MAX + 1];
} Caller;

int key_authenticate(const char *key, Caller *ret, Error *error);

/* These are methods of the administration socket. */
int key_create(json_object *params, json_object **ret, Error *error);
int key_list(json_object *params, json_object **ret, Error *error);
int key_revoke(json_object *params, json_object **ret, Error *error);
