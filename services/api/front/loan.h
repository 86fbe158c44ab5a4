/* A socket that a worker has lent, on which the next so many bytes are the response's body. That
 * saves a large download its way through the worker. The bytes are counted and never looked at, and
 * nothing is written to the socket. They are not spliced: that cannot be kept from blocking on a
 * socket that the worker also holds. */
#pragma once

#include "services/api/front/client.h"

typedef struct Loan {
    int fd; /* or negative */
    uint64_t left;
    size_t chunk_left;
    int mark; /* how many bytes must have arrived for the socket to count as readable */
    uint64_t deadline;
} Loan;

/* Takes the socket, and the payload of a LOAN packet. */
int loan_begin(Loan *loan, const HttpRequest *request, int *socket, const Buffer *payload);
/* Queues what has arrived, and returns whether anything has. It closes the socket after the last.
 */
int loan_pass(Loan *loan, HttpRequest *request);
