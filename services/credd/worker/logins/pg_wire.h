/* The messages with which a connection to PostgreSQL begins, as the chapter "Frontend/Backend
 * Protocol" of its manual has them. All of it is pure. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"

#define PG_VERSION_3 (3U << 16)
#define PG_CANCEL 80877102U
#define PG_WANTS_TLS 80877103U
#define PG_WANTS_GSS 80877104U

uint32_t pg_number(const char *data);
void pg_add_number(Buffer *out, uint32_t number);
/* With the type 0, it is a client's first message, which has none. */
void pg_add_message(Buffer *out, char type, const void *data, size_t size);
/* A fatal error, with its SQLSTATE. */
void pg_add_error(Buffer *out, const char *state, const char *message);

/* Moves the next message's contents, which are at least four bytes of a first one. Its type is
 * yielded, unless it is a first one. -EAGAIN until it is whole, and -EPROTO if it is malformed. */
int pg_take_message(Buffer *in, char *ret_type, Buffer *out);
/* Takes the contents of a StartupMessage. Yields its parameters as an object. */
int pg_parse_startup(const char *data, size_t size, json_object **ret);
void pg_add_startup(Buffer *out, uint32_t version, json_object *parameters);
/* A field of an ErrorResponse, or "". It is borrowed. */
const char *pg_error_field(Buffer *contents, char name);
