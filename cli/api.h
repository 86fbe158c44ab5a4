/* The HTTP API, as the CLI calls it. */
#pragma once

#include <curl/curl.h>

#include "cli/host/installation.h"

typedef struct Api {
    char *url;
    char *key;
    CURL *curl;
    Installation installation;
    bool renewable; /* the key is root's own, which is made again if it was revoked */
} Api;

/* Uses $BULKHEAD_URL, unless there is none or a state directory is named. */
int api_open(Api *api, const char *state_dir, Error *error);
/* Uses the installation on this host and root's key, whatever the environment says. */
int api_open_local(Api *api, const char *state_dir, Error *error);
void api_done(Api *api);
#define AUTO_API CLEANUP(api_done)

typedef struct Request {
    const char *method;
    const char *path; /* after /api/v1 */
    json_object *body;
    /* If set, it is given a successful response piece by piece, and there is no deadline. */
    int (*consume)(const char *data, size_t size, void *userdata, Error *error);
    void *userdata;
    uint64_t patience; /* how long to wait for the answer after an interrupt */
} Request;

/* The result is optional. A refusal keeps the server's code and message. */
int api_request(Api *api, const Request *request, json_object **ret, Error *error);
