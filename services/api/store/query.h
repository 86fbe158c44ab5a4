/* How the files in store/ run a statement. Nothing outside store/ includes this. */
#pragma once

#include "libipc/fields.h"
#include "services/common/quantity.h"

/* Turns the DB_ entries (row.h) of each header that follows this one into definitions. */
#define DB_FUNCTION(name, parameters, call)                                                        \
    int name parameters;                                                                           \
    int name parameters {                                                                          \
        return call;                                                                               \
    }                                                                                              \
    int name parameters

#define PARAMS(...) (const char *const[]){__VA_ARGS__}, COUNT(((const char *const[]){__VA_ARGS__}))
#define BOOLEAN(value) ((value) ? "true" : "false")

/* A statement, and then its parameters as text, or NULL for SQL's null. The statement is a literal,
 * and is prepared once on each direct connection. It must leave nothing in the session, which a
 * pooler shares among hosts. */
typedef struct Query {
    const char *sql, *const *params;
    size_t count;
} Query;
#define SQL(sql, ...) ((Query){"" sql, PARAMS(__VA_ARGS__ __VA_OPT__(, ) NULL) - 1})

/* The rows, if wanted, are an array of objects that leave out null columns. */
int database_run(Query query, json_object **ret, Error *error);
/* As database_run(), on a connection that is kept for one such caller at a time. */
int database_run_urgently(Query query, uint64_t patience, json_object **ret, Error *error);
/* Yields the first row, or NULL. */
int database_get(Query query, json_object **ret, Error *error);
/* These yield the only column of the first row. Without one, that is NULL, 0 or false. A text is
 * allocated, and any id counts as a true flag. */
int database_get_value(Query query, json_object **ret, Error *error);
int database_get_text(Query query, char **ret, Error *error);
int database_get_integer(Query query, int64_t *ret, Error *error);
int database_get_flag(Query query, bool *ret, Error *error);

#define RUN(error, ...) database_run(SQL(__VA_ARGS__), NULL, error)
#define GET_LIST(ret, error, ...) database_run(SQL(__VA_ARGS__), ret, error)
#define GET_OBJECT(ret, error, ...) database_get(SQL(__VA_ARGS__), ret, error)
#define GET_ROW(Type, ret, ...) Type##_fill(ret, GET_OBJECT(&(ret)->json, __VA_ARGS__))
#define GET_ROWS(Type, ret, ...) Type##_fill(ret, GET_LIST(&(ret)->json, __VA_ARGS__))

/* A page's cursor is its last row's time of creation in microseconds, a dash, and its id.
 * LISTING_PLACE is where it points, given those two as $2 and $3. */
#define LISTING_CURSOR "(extract(epoch FROM created_at) * 1000000)::bigint || '-' || id"
#define LISTING_PLACE " (timestamptz 'epoch' + $2::bigint * interval '1 microsecond', $3) "
/* Whether a sandbox or a snapshot is open to the user of that name, which is '' for no user. */
#define OPEN_TO(user) "(owner IS NULL OR owner = " user " OR shared_with ?| ARRAY[" user ", '*'])"
#define WITH_OWNERS "projects p JOIN organisations o ON o.id = p.organisation_id"
