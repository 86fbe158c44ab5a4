/* Has each request served by the host that it is for. */
#pragma once

#include "services/api/server.h"

int cluster_dispatch(Request *request, Error *error);

/* The creates that this host has taken, and has not answered yet. */
size_t cluster_creates_under_way(void);
