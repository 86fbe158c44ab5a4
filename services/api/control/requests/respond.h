/* The controller's own answers. Each is on record before it begins. */
#pragma once

#include "services/api/control/requests/request.h"

/* The type is NULL for a response without a body. */
void respond(Request *request, int status, const char *type, const char *body, size_t size);
/* Answers 204 unless result is an error. Returns result. */
int respond_done(Request *request, int result);
/* Takes the value. Returns 0, for a handler to return. */
int respond_json(Request *request, int status, json_object *value);

/* These begin a response that ends when the handler returns, and is cut off if it fails. */
int respond_stream(Request *request, int status, const char *type, uint64_t length);
void respond_events(Request *request);
/* As stream_event(). */
int respond_event(Request *request, const char *name, json_object *data, uint64_t id);
/* For an event whose id is not a number. */
int respond_event_at(Request *request, const char *name, json_object *data, const char *cursor);

/* Records the failure, and has the front tell the client as much as the caller may know. */
void respond_error(Request *request, const Error *error);
