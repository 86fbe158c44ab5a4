/* The HTTP server: a task for each connection, and the requests on it one after another. */
#pragma once

#include "services/api/keys.h"
#include "services/api/transport.h"
#include "services/common/http.h"

#define JSON_BODY_MAX MIB

typedef struct Request {
    HttpMessage message;
    Caller caller;  /* once authenticated */
    char *ids[2];   /* what the route's wildcards matched */
    Buffer headers; /* further lines for the response */

    Transport transport;
    Buffer in;
    bool continued; /* "Expect: 100-continue" has been met */
    bool answered;  /* the response has begun */
    bool streaming;
    bool closing;
} Request;

/* Either answers, or fails and leaves the answer to the server. */
typedef int (*RequestHandler)(Request *request, Error *error);

void server_start(int listener, RequestHandler handler);

/* An empty body reads as {}. */
int request_json(Request *request, json_object **ret, Error *error);
/* The query's parameters, as an object of strings. */
int request_query(const Request *request, json_object **ret, Error *error);

/* Whether the client has closed its connection. */
bool request_abandoned(const Request *request);

/* The type is NULL for a response without a body. */
void respond(Request *request, int status, const char *type, const char *body, size_t size);
/* Takes the value. */
void respond_json(Request *request, int status, json_object *value);

/* Begins a response of server-sent events, which ends when the handler returns. */
void respond_events(Request *request);
/* Waits for the client to take it. Takes the data. Without a name, sends only a sign of life. */
int respond_event(Request *request, const char *name, json_object *data);
