/* Reads which refs a git push would change, as gitprotocol-pack(5) has it. All of it is pure. */
#pragma once

#include "libipc/fields.h"
#include "services/common/buffer.h"

/* Of the list of refs. */
#define PUSH_HEAD_MAX (256 * KIB)

/* Takes the start of a request to git-receive-pack, and an array of patterns or NULL. Returns 0 if
 * the push may go ahead, and -EAGAIN until its list of refs is whole. With -EACCES it appends the
 * answer from which git prints the reasons, and with -EPROTO the request is no ordinary push. */
int push_check(const char *data, size_t size, json_object *patterns, Buffer *refusal);
