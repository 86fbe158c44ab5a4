/* A message in a stream of the Connect protocol. */
#include "services/api/e2b/envelope.h"

#include <endian.h>

#define HEADER_SIZE 5

int envelope_take(Buffer *in, json_object **ret, Error *error) {
    uint32_t length = 0;

    if (in->size < HEADER_SIZE)
        return -EAGAIN;
    memcpy(&length, in->data + 1, sizeof(length));
    length = be32toh(length);
    if (in->data[0] != 0 || length > MIB)
        return ERROR_SET(error, "invalid_argument",
                         "a message may have 1 MiB, and may not be compressed");
    if (in->size - HEADER_SIZE < length)
        return -EAGAIN;
    int r = json_parse_bounded(in->data + HEADER_SIZE, length, ret, error);
    buffer_consume(in, HEADER_SIZE + length);
    return r;
}
