/* Logs in to PostgreSQL, by SCRAM-SHA-256 over verified TLS. */
#pragma once

#include "services/common/blocking_socket.h"

int pg_connect_tls(BlockingSocket *server, const char *host, Error *error);
/* Takes a whole StartupMessage. It returns once the server is ready for a query, and appends what
 * the server has said that is for the guest. */
int pg_log_in(BlockingSocket *server, Buffer *startup, const char *password, Buffer *greeting,
              Error *error);
/* As pg_take_message(), after a wait. */
int pg_receive(BlockingSocket *socket, char *ret_type, Buffer *out, Error *error);
