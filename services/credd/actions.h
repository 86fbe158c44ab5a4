/* Takes api's records of what its clients have done into the chain. */
#pragma once

#include "libipc/server.h"

/* Takes "records", and adds all or none. */
int actions_append(IpcCall *call, Error *error);
