/* One client's request, for the process that answers it: the controller, a worker, or the front
 * that speaks to another host. The front at the other end does all of HTTP. For use in tasks. */
#pragma once

#include "services/api/wire/packet.h"
#include "services/common/relay/fields.h"

#define UNKNOWN_LENGTH UINT64_MAX
/* For a head or a JSON body to arrive. */
#define REQUEST_DEADLINE (30 * SEC)
/* How often a stream of events shows that it is alive. */
#define HEARTBEAT (15 * SEC)
/* Of a text or a command in the audit record. */
#define NOTE_BYTES_MAX 4096
/* Removing or flushing a large tree takes a guest a while. */
#define FILE_PATIENCE (600 * SEC)

typedef struct Stream {
    int fd;
    Fields headers;  /* the request's, after stream_accept() */
    Field line;      /* its method and its target */
    bool asked;      /* for the body */
    bool complete;   /* the body has ended */
    Fields outgoing; /* further headers for the response */
    bool answered;   /* the response has begun */
    bool events;     /* it is server-sent events */
    uint64_t owed;   /* of its declared length */
} Stream;

/* It leaves the socket open. */
void stream_done(Stream *stream);

/* For a stream that has been handed over, which begins with the request's head. */
int stream_accept(Stream *stream, Error *error);
const char *stream_header(const Stream *stream, const char *name);

/* Lets a client that expects "100 Continue" send its body. */
void stream_ask(Stream *stream);
/* Appends some of the body, unless that is complete. With a deadline of 0 it does not wait, and
 * does not ask. */
int stream_read(Stream *stream, Buffer *body, uint64_t deadline, Error *error);
/* Explains why a request has not arrived whole. */
int stream_incomplete(int cause, Error *error);
/* Whether the client has closed its connection. */
bool stream_abandoned(const Stream *stream);

/* Each waits for the front to take it. The type may be NULL. */
int stream_begin(Stream *stream, int status, const char *type, uint64_t length);
int stream_write(Stream *stream, const char *data, size_t size);
/* Has the front take that much of the body from the socket itself, and waits until it has. */
int stream_lend(Stream *stream, int socket, uint64_t size);
int stream_begin_events(Stream *stream);
/* Takes the data. Without a name, sends only a sign of life. An id of 0 is left out. */
int stream_event(Stream *stream, const char *name, json_object *data, uint64_t id);

/* For one who passes the request on as HTTP/1.1. The second empties the body. */
void stream_put_head(const Stream *stream, Buffer *out);
void stream_put_body(const Stream *stream, Buffer *body, Buffer *out);

/* Takes the data. */
void event_format(Buffer *out, const char *name, json_object *data, uint64_t id);
