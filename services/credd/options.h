/* The options of each kind of secret. Each function refuses any that its kind lacks. */
#pragma once

#include "libipc/fields.h"

int options_check_none(json_object *options, Error *error);
int options_check_aws(json_object *options, Error *error);
int options_check_oauth(json_object *options, Error *error);
int options_check_github(json_object *options, Error *error);
int options_check_gcp(json_object *options, Error *error);
int options_check_identity(json_object *options, Error *error);
int options_check_ssh(json_object *options, Error *error);
int options_check_postgres(json_object *options, Error *error);
/* Only "from" and "vault_url", which several kinds may have beside their own. */
int options_check_vault(json_object *options, Error *error);

/* Those that name a server which the value is sent to. */
extern const char *const options_with_server[];
