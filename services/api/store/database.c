/* PostgreSQL, through a small pool of non-blocking connections. */
#include "services/api/store/database.h"

#include "libipc/loop.h"
#include "services/api/store/database_link.h"
#include "services/api/store/query.h"
#include "services/common/gate.h"
#include "services/common/log.h"

#define POOL_SIZE 8
#define STATEMENTS_MAX 256
#define TURN_DEADLINE (20 * SEC)
#define QUERY_DEADLINE (60 * SEC)
#define SETUP_DEADLINE (10 * SEC)
#define LOG_INTERVAL (10 * SEC)
#define READ_ONLY_TRANSACTION "25006"

/* From PostgreSQL's pg_type.dat. */
enum {
    TYPE_BOOL = 16,
    TYPE_INT8 = 20,
    TYPE_INT4 = 23,
    TYPE_JSON = 114,
    TYPE_TIMESTAMPTZ = 1184,
    TYPE_JSONB = 3802,
};

typedef struct Connection {
    PGconn *link;
    bool busy;
    /* Behind a pooler each transaction may get another session, which other clients have used. So
     * nothing is kept in the session: neither settings nor prepared statements. */
    bool pooled;
    bool prepared[STATEMENTS_MAX];
} Connection;

static Connection pool[POOL_SIZE];
static Gate gate = {POOL_SIZE};
static char *node_name;

static void clearp(PGresult **result) {
    PQclear(*result);
}

static void disconnect(Connection *connection) {
    PQfinish(TAKE(connection->link));
    memset(connection->prepared, 0, sizeof(connection->prepared));
}

static int give_up(Connection *connection, const char *cause, Error *error) {
    error_format(error, ERR_UNAVAILABLE, "the database is unavailable: %.*s",
                 (int)strcspn(cause, "\n"), cause);
    disconnect(connection);
    return -ENOTCONN;
}

static int lost(Connection *connection, Error *error) {
    return give_up(connection, PQerrorMessage(connection->link), error);
}

static Connection *acquire(uint64_t deadline) {
    Connection *connection = pool;

    if (gate_enter(&gate, deadline) < 0)
        return NULL;
    while (connection->busy)
        connection++;
    connection->busy = true;
    return connection;
}

static int await_input(Connection *connection, uint64_t deadline, Error *error) {
    PGconn *link = connection->link;

    for (int unsent; (unsent = PQflush(link)) != 0 || PQisBusy(link);) {
        if (unsent < 0)
            return lost(connection, error);
        if (task_wait_fd(PQsocket(link), unsent ? POLLIN | POLLOUT : POLLIN, deadline) < 0)
            return give_up(connection, "it did not answer in time", error);
        if (!PQconsumeInput(link))
            return lost(connection, error);
    }
    return 0;
}

/* A server that has become read-only has handed over to another, so its rows may be stale too. The
 * next connections go to whichever takes writes. */
static int leave_server(Connection *connection, Error *error) {
    for (Connection *other = pool; other < pool + POOL_SIZE; other++)
        if (!other->busy)
            disconnect(other);
    return give_up(connection, "the server has become read-only", error);
}

static bool succeeded(const PGresult *result) {
    return PQresultStatus(result) == PGRES_COMMAND_OK || PQresultStatus(result) == PGRES_TUPLES_OK;
}

static int check_result(Connection *connection, const PGresult *result, Error *error) {
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    const char *read_only = PQparameterStatus(connection->link, "default_transaction_read_only");

    if ((read_only && streq(read_only, "on")) || (state && streq(state, READ_ONLY_TRANSACTION)))
        return leave_server(connection, error);
    if (succeeded(result))
        return 0;
    if (!state || !cause || PQstatus(connection->link) != CONNECTION_OK)
        return lost(connection, error);
    const char *constraint = PQresultErrorField(result, PG_DIAG_CONSTRAINT_NAME);
    if (constraint && streq(constraint, "sandbox_names"))
        return ERROR_SET(error, ERR_ALREADY_EXISTS, "another sandbox has just taken that name");
    /* Class 53 is a lack of resources, and 57 an operator's intervention. */
    if (after_prefix(state, "53") || after_prefix(state, "57"))
        return give_up(connection, cause, error);
    return ERROR_SET(error, ERR_INTERNAL, "the database refused a statement: %s", cause);
}

/* Completes the command or the pipeline that has been sent. Its result is the first failure, or
 * else the last. */
static int finish(Connection *connection, int sent, uint64_t deadline, PGresult **ret,
                  Error *error) {
    CLEANUP(clearp) PGresult *result = NULL;

    if (!sent)
        return lost(connection, error);
    for (;;) {
        int r = await_input(connection, deadline, error);
        if (r < 0)
            return r;

        CLEANUP(clearp) PGresult *next = PQgetResult(connection->link);
        if (!next && (PQpipelineStatus(connection->link) == PQ_PIPELINE_OFF ||
                      PQstatus(connection->link) != CONNECTION_OK))
            break;
        if (PQresultStatus(next) == PGRES_PIPELINE_SYNC) {
            if (!PQexitPipelineMode(connection->link))
                return lost(connection, error);
        } else if (next && (!result || succeeded(result))) {
            PQclear(result);
            result = TAKE(next);
        }
    }
    /* Until the pipeline has ended, its transaction has not been committed. */
    if (PQpipelineStatus(connection->link) != PQ_PIPELINE_OFF)
        return lost(connection, error);

    int r = check_result(connection, result, error);
    if (r >= 0 && ret)
        *ret = TAKE(result);
    return r;
}

static int send_settings(const Connection *connection) {
    return PQsendQueryParams(connection->link, SESSION_SETTINGS, 2, NULL,
                             (const char *[]){node_name, connection->pooled ? "true" : "false"},
                             NULL, NULL, 0);
}

static int set_up(Connection *connection, Error *error) {
    CLEANUP(clearp) PGresult *result = NULL;
    uint64_t deadline = loop_now() + SETUP_DEADLINE;

    int r = finish(connection, PQsendQuery(connection->link, "SELECT pg_backend_pid()::text"),
                   deadline, &result, error);
    if (r < 0)
        return r;
    /* A pooler makes up the process id that it greets a client with. */
    connection->pooled = PQntuples(result) != 1 ||
                         !streq(PQgetvalue(result, 0, 0), NUMBER(PQbackendPID(connection->link)));
    return connection->pooled
               ? 0
               : finish(connection, send_settings(connection), deadline, NULL, error);
}

static int ensure_connected(Connection *connection, Error *error) {
    Error cause;

    /* A server that has restarted has left a farewell, and then the end of the stream. */
    for (int i = 0; i < 2 && connection->link; i++)
        if (!PQconsumeInput(connection->link))
            disconnect(connection);
    if (connection->link)
        return 0;

    if (database_link_open(&connection->link, &cause) < 0)
        return give_up(connection, cause.message, error);
    int r = set_up(connection, error);
    if (r < 0)
        disconnect(connection);
    return r;
}

int database_open(const char *url, const char *node, Error *error) {
    node_name = must(strdup(node));
    if (database_link_configure(url, error) < 0 || ensure_connected(pool, error) < 0)
        return -ENOTCONN;
    return migrate(pool->link, node, error);
}

/* All that comes before the sync is one transaction, and so has one session. */
static int send_with_settings(const Connection *connection, Query query) {
    return PQenterPipelineMode(connection->link) && send_settings(connection) &&
           PQsendQueryParams(connection->link, query.sql, (int)query.count, NULL, query.params,
                             NULL, NULL, 0) &&
           PQpipelineSync(connection->link);
}

/* Statements are literals, so their addresses tell them apart. */
static unsigned statement_number(const char *sql) {
    static const char *known[STATEMENTS_MAX];

    for (unsigned i = 0; i < STATEMENTS_MAX; i++)
        if (!known[i] || known[i] == sql) {
            known[i] = sql;
            return i;
        }
    abort();
}

static int execute(Connection *connection, Query query, uint64_t deadline, PGresult **ret,
                   Error *error) {
    unsigned number = statement_number(query.sql);

    const char *name = NUMBER(number);
    int r = ensure_connected(connection, error);
    if (r >= 0 && connection->pooled)
        return finish(connection, send_with_settings(connection, query), deadline, ret, error);
    if (r >= 0 && !connection->prepared[number])
        r = finish(connection, PQsendPrepare(connection->link, name, query.sql, 0, NULL), deadline,
                   NULL, error);
    if (r < 0)
        return r;

    connection->prepared[number] = true;
    return finish(
        connection,
        PQsendQueryPrepared(connection->link, name, (int)query.count, query.params, NULL, NULL, 0),
        deadline, ret, error);
}

/* "2026-01-02 03:04:05.6+00" becomes "2026-01-02T03:04:05.600Z". */
static json_object *convert_time(const char *text) {
    char time[] = "0000-00-00T00:00:00.000Z";

    memcpy(time, text, MIN_OF(strcspn(text, "+"), sizeof(time) - 2));
    time[10] = 'T';
    return json_str(time);
}

static json_object *convert(Oid type, const char *text) {
    switch (type) {
    case TYPE_BOOL:
        return json_boolean(*text == 't');
    case TYPE_INT4:
    case TYPE_INT8:
        return json_int(strtoll(text, NULL, 10));
    case TYPE_JSON:
    case TYPE_JSONB:
        return json_tokener_parse(text);
    case TYPE_TIMESTAMPTZ:
        return convert_time(text);
    default:
        return json_str(text);
    }
}

static json_object *convert_rows(const PGresult *result) {
    json_object *rows = json_array();

    for (int i = 0; i < PQntuples(result); i++) {
        json_object *row = json_empty();
        for (int column = 0; column < PQnfields(result); column++)
            if (!PQgetisnull(result, i, column))
                json_object_object_add(
                    row, PQfname(result, column),
                    convert(PQftype(result, column), PQgetvalue(result, i, column)));
        json_object_array_add(rows, row);
    }
    return rows;
}

/* What libpq and the server say names the host's paths, addresses and tables, and an error may go
 * to any tenant. So the cause goes to the log, which a lasting one does not flood. */
static int log_and_hide_cause(int result, Error *error) {
    static char last[sizeof(error->message)];
    static uint64_t logged_at;

    if (result >= 0)
        return result;
    if (!streq(last, error->message) || loop_now() - logged_at >= LOG_INTERVAL) {
        log_warning("%s", error->message);
        TEXT_COPY(last, error->message);
        logged_at = loop_now();
    }
    error_format(error, error->code, "the database %s; the log of api on the host has the cause",
                 error_is(error, ERR_UNAVAILABLE) ? "is unavailable" : "refused a statement");
    return result;
}

int database_run(Query query, json_object **ret, Error *error) {
    CLEANUP(clearp) PGresult *result = NULL;

    Connection *connection = acquire(loop_now() + TURN_DEADLINE);
    if (!connection)
        return ERROR_SET(error, ERR_UNAVAILABLE, "the database is too busy");

    int r = execute(connection, query, loop_now() + QUERY_DEADLINE, &result, error);
    connection->busy = false;
    gate_leave(&gate);
    if (r >= 0 && ret)
        *ret = convert_rows(result);
    return log_and_hide_cause(r, error);
}

int database_run_urgently(Query query, uint64_t patience, json_object **ret, Error *error) {
    static Connection reserved;
    CLEANUP(clearp) PGresult *result = NULL;

    int r = ensure_connected(&reserved, error);
    if (r >= 0)
        r = execute(&reserved, query, loop_now() + patience, &result, error);
    if (r >= 0)
        *ret = convert_rows(result);
    return log_and_hide_cause(r, error);
}

int database_get(Query query, json_object **ret, Error *error) {
    AUTO_JSON json_object *rows = NULL;

    int r = database_run(query, &rows, error);
    if (r >= 0)
        *ret = json_object_get(json_object_array_get_idx(rows, 0));
    return r;
}

int database_get_value(Query query, json_object **ret, Error *error) {
    AUTO_JSON json_object *row = NULL;

    int r = database_get(query, &row, error);
    const struct lh_entry *column = row ? lh_table_head(json_object_get_object(row)) : NULL;
    if (r >= 0)
        *ret = column ? json_object_get(lh_entry_v(column)) : NULL;
    return r;
}

int database_get_text(Query query, char **ret, Error *error) {
    AUTO_JSON json_object *value = NULL;

    int r = database_get_value(query, &value, error);
    if (r >= 0)
        *ret = value ? must(strdup(json_object_get_string(value))) : NULL;
    return r;
}

int database_get_integer(Query query, int64_t *ret, Error *error) {
    AUTO_JSON json_object *value = NULL;

    int r = database_get_value(query, &value, error);
    if (r >= 0)
        *ret = json_object_get_int64(value);
    return r;
}

int database_get_flag(Query query, bool *ret, Error *error) {
    AUTO_JSON json_object *value = NULL;

    int r = database_get_value(query, &value, error);
    if (r >= 0)
        *ret = json_object_get_boolean(value);
    return r;
}
