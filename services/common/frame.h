/* The protocol between api and the agent in a guest: frames over TCP, one connection for each
 * operation. Old agents live on in snapshots, so types and layouts are only ever added.
 *
 * A frame is a version byte, a type byte, two zero bytes, a 32-bit length, and that many bytes.
 * Integers are big-endian. Strings have no terminator. */
#pragma once

#include "services/common/buffer.h"

#define FRAME_VERSION 1
#define FRAME_HEADER_SIZE 8
/* The kernel's limit for one argument. */
#define FRAME_PAYLOAD_MAX (128 * KIB - 1)
#define FRAME_SEED_SIZE 32

typedef enum FrameType {
    /* To the guest. Each is answered by DONE or FAILED. */
    FRAME_SYNC = 1,     /* flush the disk */
    FRAME_IDENTITY = 2, /* a random seed, then the host name */
    FRAME_CLOCK = 3,    /* u64 nanoseconds since 1970 */
    FRAME_TRUST = 4,    /* a root certificate in PEM */

    /* To the guest. RUN starts the command that the others described, and is answered by FAILED,
     * or by STARTED, any output, and EXITED. Closing the connection early kills the command. */
    FRAME_ARGUMENT = 16,
    FRAME_VARIABLE = 17, /* NAME=VALUE; a later one replaces an earlier one */
    FRAME_USER = 18,
    FRAME_DIRECTORY = 19,
    FRAME_RUN = 20, /* u64 time limit in milliseconds, or 0 */

    /* To the host. */
    FRAME_DONE = 64,
    FRAME_FAILED = 65,  /* u32 FrameStep, u32 errno */
    FRAME_STARTED = 66, /* u32 pid */
    FRAME_STDOUT = 67,
    FRAME_STDERR = 68,
    FRAME_EXITED = 69, /* u32 FrameEnding, u32 exit code or signal */
} FrameType;

typedef enum FrameStep {
    STEP_OTHER = 0,
    STEP_USER = 1,
    STEP_DIRECTORY = 2,
    STEP_EXECUTE = 3,
} FrameStep;

typedef enum FrameEnding {
    ENDING_EXIT = 0,
    ENDING_SIGNAL = 1,
    ENDING_TIMEOUT = 2,
} FrameEnding;

/* Points into the buffer that it came from, and is valid until that is next filled. */
typedef struct Frame {
    uint8_t type;
    const char *data;
    size_t size;
} Frame;

/* Takes one frame off the buffer. -EAGAIN if it is incomplete, -EPROTO if it is malformed. */
int frame_take(Buffer *in, Frame *ret);
/* Takes an integer of up to 8 bytes off the front of the payload. -EPROTO if there is too little.
 */
int frame_take_integer(Frame *frame, size_t size, uint64_t *ret);

void frame_put(Buffer *out, FrameType type, const void *data, size_t size);
void frame_put_text(Buffer *out, FrameType type, const char *text);
void frame_put_u32(Buffer *out, FrameType type, uint32_t value);
void frame_put_u64(Buffer *out, FrameType type, uint64_t value);
void frame_put_pair(Buffer *out, FrameType type, uint32_t first, uint32_t second);
