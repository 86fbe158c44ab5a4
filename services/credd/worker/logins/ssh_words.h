/* The texts that the worker for SSH has to understand. All of it is pure. */
#pragma once

#include "libipc/fields.h"

/* Yields {"git", "repository"} for one of git's commands in just the form that git sends, with a
 * path that no shell would read as anything else. For any other it yields {"command"}. */
json_object *ssh_describe_command(const char *command);

/* Each of the pins is a fingerprint, or a line that has a key's type and the key in base64. */
bool ssh_is_pinned(json_object *pins, const char *key, const char *fingerprint);
/* The algorithms to accept from a server, with those of the pins first. It is allocated. */
char *ssh_host_key_algorithms(json_object *pins);
