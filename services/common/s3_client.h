/* A connection to the object store or its token service, for confined workers. */
#pragma once

#include "services/common/cluster.h"
#include "services/common/http_client.h"

/* Reads the system's roots and those of s3.ca_file. Call it before the workers' spawner is forked.
 */
void s3_client_load_roots(void);

/* Takes the descriptor, in place of any that the socket had. */
int s3_client_open(BlockingSocket *socket, int fd, const S3Url *url, Error *error);
