/* A queue of bytes. */
#include "services/common/buffer.h"

#include <stdarg.h>
#include <sys/socket.h>

char *buffer_reserve(Buffer *buffer, size_t size) {
    size_t needed = buffer->size + size + 1;
    size_t consumed = buffer->allocation ? (size_t)(buffer->data - buffer->allocation) : 0;

    if (!buffer->allocation || consumed + needed > buffer->capacity) {
        if (consumed > 0)
            memmove(buffer->allocation, buffer->data, buffer->size);
        if (!buffer->allocation || needed > buffer->capacity) {
            buffer->capacity = needed + needed / 2;
            buffer->allocation = must(realloc(buffer->allocation, buffer->capacity));
        }
        buffer->data = buffer->allocation;
    }
    return buffer->data + buffer->size;
}

void buffer_append(Buffer *buffer, const void *data, size_t size) {
    if (size == 0)
        return;
    memcpy(buffer_reserve(buffer, size), data, size);
    buffer->size += size;
}

void buffer_move(Buffer *to, Buffer *from) {
    if (to->size == 0) {
        Buffer empty = *to;
        *to = *from;
        *from = empty;
    } else {
        buffer_append(to, from->data, from->size);
        buffer_consume(from, from->size);
    }
}

void buffer_printf(Buffer *buffer, const char *format, ...) {
    char *text = NULL;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_append(buffer, must(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

void buffer_consume(Buffer *buffer, size_t size) {
    if (size >= buffer->size) {
        buffer->data = buffer->allocation;
        buffer->size = 0;
    } else {
        buffer->data += size;
        buffer->size -= size;
    }
}

char *buffer_text(Buffer *buffer) {
    *buffer_reserve(buffer, 0) = '\0';
    return buffer->data;
}

int buffer_read(Buffer *buffer, int fd, size_t most) {
    ssize_t count = read(fd, buffer_reserve(buffer, most), most);

    if (count < 0)
        return negative_errno();
    buffer->size += (size_t)count;
    return (int)count;
}

int buffer_send(Buffer *buffer, int fd) {
    if (buffer->size == 0)
        return 0;

    ssize_t count = send(fd, buffer->data, buffer->size, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0)
        return errno == EAGAIN ? 0 : negative_errno();
    buffer_consume(buffer, (size_t)count);
    return 0;
}

void buffer_done(Buffer *buffer) {
    free(buffer->allocation);
    *buffer = (Buffer){0};
}
