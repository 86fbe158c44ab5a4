/* The one decoder through which api reads a guest's bytes. */
#include "services/common/frame.h"

#include <endian.h>

int frame_take_integer(Frame *frame, size_t size, uint64_t *ret) {
    uint64_t value = 0;

    if (frame->size < size)
        return -EPROTO;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | (uint8_t)frame->data[i];
    frame->data += size;
    frame->size -= size;
    *ret = value;
    return 0;
}

int frame_take(Buffer *in, Frame *ret) {
    Frame rest = {.data = in->data, .size = in->size};
    uint64_t header = 0;

    if (frame_take_integer(&rest, FRAME_HEADER_SIZE, &header) < 0)
        return -EAGAIN;

    /* The zero bytes are read as part of the length, so that they must be zero. */
    uint64_t length = header & UINT64_C(0xffffffffffff);
    if (header >> 56 != FRAME_VERSION || length > FRAME_PAYLOAD_MAX)
        return -EPROTO;
    if (rest.size < length)
        return -EAGAIN;

    *ret = (Frame){(uint8_t)(header >> 48), rest.data, length};
    buffer_consume(in, FRAME_HEADER_SIZE + length);
    return 0;
}

void frame_put(Buffer *out, FrameType type, const void *data, size_t size) {
    uint64_t header = htobe64((uint64_t)FRAME_VERSION << 56 | (uint64_t)type << 48 | size);

    buffer_append(out, &header, sizeof(header));
    buffer_append(out, data, size);
}

void frame_put_text(Buffer *out, FrameType type, const char *text) {
    frame_put(out, type, text, strlen(text));
}

void frame_put_u32(Buffer *out, FrameType type, uint32_t value) {
    value = htobe32(value);
    frame_put(out, type, &value, sizeof(value));
}

void frame_put_u64(Buffer *out, FrameType type, uint64_t value) {
    value = htobe64(value);
    frame_put(out, type, &value, sizeof(value));
}

void frame_put_pair(Buffer *out, FrameType type, uint32_t first, uint32_t second) {
    frame_put_u64(out, type, (uint64_t)first << 32 | second);
}
