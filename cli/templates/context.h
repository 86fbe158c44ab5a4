/* What a build needs from this machine: a Dockerfile's text, and uploads. */
#pragma once

#include "cli/client/api.h"

#define DIGEST_SIZE 65

/* Yields UTF-8, allocated, without any byte order mark. With one, it may be UTF-16. "-" is standard
 * input. */
int text_load(const char *path, char **ret, Error *error);

/* Each yields the name of the upload, which is not sent if the server has it. The first packs a
 * directory, less what DOCKERFILE.dockerignore or else its own .dockerignore excludes. With
 * `only`, it packs no path that is not a key of that object. */
int context_upload(Api *api, const char *directory, const char *dockerfile, json_object *only,
                   char ret[static DIGEST_SIZE], Error *error);
int archive_upload(Api *api, const char *path, char ret[static DIGEST_SIZE], Error *error);
