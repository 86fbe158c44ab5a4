/* The HTTP API, as the CLI calls it. */
#pragma once

#include <curl/curl.h>
#include <stdatomic.h>

#include "cli/base/installation.h"
#include "services/common/buffer.h"

typedef struct Api {
    char *url;
    char *key;
    const char *project; /* to act in, in place of the key's own, or NULL */
    char *roots;         /* the path of those from BULKHEAD_CA_CERT, or NULL for the system's */
    CURL *curl;
    Installation installation;
    bool renewable; /* the key is root's own, which is made again if it was revoked */
    bool shared;    /* it comes from api_share() */
    /* If set and true, a request ends as it does after an interrupt. */
    const atomic_bool *cancelled;
} Api;

/* Uses $BULKHEAD_URL, unless there is none or a state directory is named. */
int api_open(Api *api, const char *state_dir, Error *error);
/* The same for a request that needs no key. Without a URL it is this host's installation. */
int api_open_anonymous(Api *api, const char *state_dir, Error *error);
/* Whether api_open() would use root's own key. */
bool api_is_local(const char *state_dir);
/* credd's public keys, {"seal_key", "api_root"}: from credd itself, or else from the environment.
 */
int api_public_keys(const Api *api, json_object **ret, Error *error);
/* Uses the installation on this host and root's key, whatever the environment says. */
int api_open_local(Api *api, const char *state_dir, Error *error);
/* The same, without any key yet. */
int api_find_local(Api *api, const char *state_dir, Error *error);
/* Makes the connection use that key from now on. */
void api_use_key(Api *api, const char *key);
/* A copy for another thread, which must not outlive the original. */
Api api_share(const Api *api, const atomic_bool *cancelled);
void api_done(Api *api);
#define AUTO_API CLEANUP(api_done)

typedef struct Request {
    const char *method;
    const char *path; /* after /api/v1 */
    json_object *body;
    /* If set, it is given a successful response piece by piece, and there is no deadline. */
    int (*consume)(const char *data, size_t size, void *userdata, Error *error);
    void *userdata;
    uint64_t interrupt_grace; /* how long to wait for the answer after an interrupt */
    /* If set, it fills in the next piece of a raw body, and returns the size, or 0 at the end.
     * There is no deadline. */
    int (*produce)(char *data, size_t size, void *userdata, Error *error);
    const char *header; /* one more, as "Name: value" */
} Request;

/* A `produce` whose userdata points at a descriptor. */
int produce_from_file(char *data, size_t size, void *userdata, Error *error);

/* Appends the lines of the headers that say who asks, where and why. Each ends in CRLF. */
void api_add_headers(const Api *api, Buffer *lines);
/* The result is optional. A refusal keeps the server's code and message. */
int api_request(Api *api, const Request *request, json_object **ret, Error *error);

/* Adds that member's items, from every page, to the array. */
int api_list(Api *api, const char *path, const char *member, json_object *items, Error *error);
/* Only connects, for curl_easy_send() and curl_easy_recv() on the Api's handle. */
int api_connect(Api *api, Error *error);
/* Reads the body of a response that is no success into the error. */
int api_parse_error(const Api *api, long status, Buffer *body, Error *error);

bool url_is_loopback(const char *url);
/* Appends NAME=VALUE, percent-encoded, to an allocated path's query, unless the value is NULL. */
void query_add(char **path, const char *name, const char *value);

/* The allocated path of a sandbox and the suffix, once the id is known to be safe in a URL. */
int sandbox_path(const char *id, const char *suffix, char **ret, Error *error);
