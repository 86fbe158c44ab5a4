/* The address of a server that credd speaks to on a secret's behalf. */
#pragma once

#include "services/common/cluster.h"

#define HTTPS_URL_MAX 512

typedef struct HttpsUrl {
    Endpoint endpoint;
    char target[HTTPS_URL_MAX + 1]; /* its path and query, which may both be empty */
} HttpsUrl;

/* The message begins with `what`, and does not repeat the text, which may hold a password. */
int https_url_parse(const char *what, const char *text, HttpsUrl *ret, Error *error);
/* The target of a path that begins with a slash, below the URL's own. It is allocated. */
char *https_url_below(const HttpsUrl *url, const char *path);
