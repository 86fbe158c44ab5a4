/* What a guest says about a file, as JSON. A path that is not UTF-8 is also given percent-encoded.
 */
#pragma once

#include "libipc/fields.h"
#include "services/common/frame.h"

/* The size is optional. */
int entry_describe(Frame *frame, json_object **ret, uint64_t *ret_size, Error *error);
int change_describe(Frame *frame, json_object **ret, Error *error);
