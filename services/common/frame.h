/* The protocol between api and the agent in a guest: frames over TCP, one connection for each
 * operation. Old agents live on in snapshots, so types and layouts are only ever added.
 *
 * A frame is a version byte, a type byte, two zero bytes, a 32-bit length, and that many bytes.
 * Integers are big-endian. */
#pragma once

#include "services/common/buffer.h"

#define FRAME_VERSION 1
#define FRAME_HEADER_SIZE 8
/* The kernel's limit for one argument. */
#define FRAME_PAYLOAD_MAX (128 * KIB - 1)
#define FRAME_SEED_SIZE 32
/* For the agent to answer. A guest under emulation, on a busy host, can be very slow. */
#define AGENT_PATIENCE (120 * SEC)

/* In braces stands a record: its numbers, each a u64, and then its strings, each ending in NUL. A
 * reader ignores what follows the parts that it knows. Any request may be answered by FAILED. */
typedef enum FrameType {
    /* To the guest. Each is answered by DONE. */
    FRAME_SYNC = 1,     /* flush the disk; nothing follows it on its connection */
    FRAME_IDENTITY = 2, /* a random seed, then the host name */
    FRAME_CLOCK = 3,    /* {nanoseconds since 1970} */
    FRAME_TRUST = 4,    /* a root certificate in PEM */
    FRAME_USAGE = 5,    /* answered by NUMBERS, in the order of FrameUsage */
    FRAME_RESTORED = 6, /* a random seed, for a guest that goes on as the same sandbox */
    FRAME_MOUNT = 7,    /* {drive, path}; with an empty path, only DRIVE_LINK is made */
    FRAME_FREEZE = 8,   /* stop all processes; refused on a connection older than the last THAW */
    FRAME_THAW = 9,     /* a random seed, after which they go on */
    /* {the time of day, a time after which they are wanted}, both in seconds since 1970: for each
     * sample NUMBERS {its time, FrameUsage with the CPUs' times since the sample before}, and DONE.
     * The first of these requests starts the sampling. */
    FRAME_SAMPLES = 10,

    /* To the guest, about commands. RUN starts the one that the four before it have described. It
     * and ATTACH are answered by STARTED, any output and gaps, and EXITED. */
    FRAME_ARGUMENT = 16,
    FRAME_VARIABLE = 17, /* NAME=VALUE; a later one replaces an earlier one */
    FRAME_USER = 18,     /* also for FILE */
    FRAME_DIRECTORY = 19,
    /* {time limit in milliseconds or 0, FrameRunFlags, columns, rows, and the names of the
     * variables that are the caller's, which win over a login shell's profile...} */
    FRAME_RUN = 20,
    FRAME_ATTACH = 21, /* {pid, offset in the output of both streams together} */
    FRAME_WAIT = 22,   /* {pid}: EXITED */
    FRAME_INPUT = 23,  /* {pid}: DONE; then any DATA, and END {whether to close}: DONE */
    FRAME_SIGNAL = 24, /* {pid, signal, whether to the whole tree}: DONE */
    FRAME_KILL = 25,   /* {pid}: DONE, once the whole tree has gone */
    FRAME_RESIZE = 26, /* {pid, columns, rows}: DONE */
    /* {pid, or 0 for all; whether with memos}: a COMMAND for each, after any MEMO, and DONE */
    FRAME_LIST = 27,
    FRAME_MEMO = 28, /* bytes to keep with the next command for as long as that runs: DONE */

    /* To the guest. Each has the connection to itself from then on. */
    FRAME_FILE = 32,    /* {FrameFileVerb, two numbers, path, a second path}; see FILE_AS_ROOT */
    FRAME_CONNECT = 33, /* {port, FramePortMode}: DONE, then DATA and END in both directions */
    FRAME_DATA = 34,
    FRAME_END = 35,

    /* To the host. */
    FRAME_DONE = 64,
    FRAME_FAILED = 65,  /* {FrameStep, errno, and for an archive the path at fault} */
    FRAME_STARTED = 66, /* {pid} */
    FRAME_STDOUT = 67,
    FRAME_STDERR = 68,
    FRAME_EXITED = 69,  /* {FrameEnding, exit code, signal or 0} */
    FRAME_GAP = 70,     /* {bytes of output that are no longer kept, or of a file's hole} */
    FRAME_COMMAND = 71, /* {the numbers of FrameCommand, user, arguments...} */
    FRAME_ENTRY = 72,   /* {the numbers of FrameEntry, path, owner, group, a link's target} */
    FRAME_CHANGE = 73,  /* {FrameChange, path} */
    FRAME_NUMBERS = 74,
    FRAME_RESPONSE = 75, /* {status, length or FRAME_NONE, name, value, name, value...} */
    FRAME_BULK = 76,     /* {size}, and then so many bytes of a file without any frame */
} FrameType;

/* In the guest, with the drive's number. */
#define DRIVE_LINK "/dev/drive%d"

/* A command of this name is the agent's own server of SFTP. */
#define SFTP_COMMAND "bulkhead-sftp"

#define SAMPLE_SECONDS 5
/* How many a guest keeps. */
#define SAMPLES_MAX 256

#define FRAME_NONE UINT64_MAX
/* Of the payload of a DATA frame. It is whole pages. */
#define FRAME_DATA_MAX (124 * KIB)

typedef enum FrameStep {
    STEP_OTHER = 0,
    STEP_USER = 1,
    STEP_DIRECTORY = 2,
    STEP_EXECUTE = 3,
    STEP_FIND = 4, /* no command has that pid */
} FrameStep;

typedef enum FrameEnding {
    ENDING_EXIT = 0,
    ENDING_SIGNAL = 1,
    ENDING_TIMEOUT = 2,
    ENDING_MEMORY = 3,
    ENDING_COUNT,
} FrameEnding;

typedef enum FrameRunFlags {
    RUN_INPUT = 1 << 0, /* keep standard input open */
    RUN_TERMINAL = 1 << 1,
    RUN_DETACHED = 1 << 2, /* answer with STARTED alone */
    RUN_TIED = 1 << 3,     /* kill it once it has had no reader for some seconds */
    RUN_SHELL = 1 << 4,    /* the one argument is a script */
    RUN_UNLISTED = 1 << 5, /* forget it once it has ended */
    /* As with E2B's envd, its time limit kills only its first process, and unless that has been
     * killed, it lasts until every process has closed its output. */
    RUN_AS_ENVD = 1 << 6,
} FrameRunFlags;

typedef enum FrameCommand {
    COMMAND_PID,
    COMMAND_FLAGS,
    COMMAND_STARTED, /* microseconds since 1970 */
    COMMAND_OUTPUT,
    COMMAND_ENDING, /* FRAME_NONE while it runs; this and the next two are as in EXITED */
    COMMAND_CODE,
    COMMAND_SIGNAL,
    COMMAND_NUMBERS,
} FrameCommand;

/* Each with its two numbers, and its answer. */
typedef enum FrameFileVerb {
    FILE_READ,    /* offset, length; the last bytes if the offset is NONE: ENTRY, DATA..., END */
    FILE_WRITE,   /* mode or NONE, offset or WRITE_*: DONE; then DATA..., END: ENTRY */
    FILE_STAT,    /* ENTRY */
    FILE_LIST,    /* depth: DONE, ENTRY..., END */
    FILE_WATCH,   /* whether recursive, whether an upload also counts as a CHMOD: DONE, CHANGE... */
    FILE_MKDIR,   /* mode or NONE: ENTRY */
    FILE_MOVE,    /* to the second path: ENTRY */
    FILE_SYMLINK, /* to the second path: ENTRY */
    FILE_CHMOD,   /* mode: ENTRY */
    FILE_REMOVE,  /* whether recursive: DONE */
    FILE_COMPOSE, /* how many sources, which stand in the place of the metadata: ENTRY */
    /* A watcher outlives its connection, and the second path is its name. */
    FILE_WATCHER_CREATE, /* as for FILE_WATCH: DONE */
    FILE_WATCHER_POLL,   /* the directory's ENTRY, the CHANGEs since the last poll, END */
    FILE_WATCHER_REMOVE, /* DONE */
    /* Whether the top is named ".", whether with a report; the second path has a line for each
     * pattern to exclude: DONE, DATA..., END. tree_archive.h has the form. */
    FILE_PACK,
    FILE_UNPACK, /* DONE; then DATA..., END: DONE */
} FrameFileVerb;

#define CHANGES_PER_POLL 4096

/* As the second path of a FILE_READ of a whole file, it asks for a GAP in place of each hole. An
 * old agent ignores it. */
#define READ_SPARSE "sparse"
/* In the same place, it allows one BULK before any DATA. An old agent ignores it. */
#define READ_BULK "bulk"

/* After the second path, it gives the request root's rights, while what it makes or writes becomes
 * the user's. Each ENTRY then ends with the names and values of the file's metadata, and those that
 * follow this word in a FILE_WRITE replace them. An old agent ignores all of it. */
#define FILE_AS_ROOT "root"
#define METADATA_BYTES_MAX 4096

#define WRITE_REPLACE FRAME_NONE
#define WRITE_APPEND (FRAME_NONE - 1)

typedef enum FrameEntry {
    ENTRY_MODE, /* with the type, as Linux has it */
    ENTRY_SIZE,
    ENTRY_MODIFIED,    /* microseconds since 1970 */
    ENTRY_TARGET_MODE, /* of what a link leads to, or 0 */
    ENTRY_NUMBERS,
} FrameEntry;

typedef enum FrameChange {
    CHANGE_CREATE,
    CHANGE_WRITE,
    CHANGE_REMOVE,
    CHANGE_RENAME, /* the old name; the new one is a CREATE */
    CHANGE_CHMOD,
    CHANGE_OVERFLOW,
    CHANGE_COUNT,
} FrameChange;

/* With HTTP the host sends a request as DATA, and the server's head comes back as a RESPONSE. */
typedef enum FramePortMode {
    PORT_TCP,
    PORT_HTTP,
    PORT_HTTP_HEAD, /* the response has no body */
} FramePortMode;

typedef enum FrameUsage {
    USAGE_CPU_BUSY_MS,
    USAGE_CPU_IDLE_MS,
    USAGE_MEMORY_USED,
    USAGE_MEMORY_CACHE,
    USAGE_MEMORY_TOTAL,
    USAGE_DISK_USED,
    USAGE_DISK_TOTAL,
    USAGE_NUMBERS,
} FrameUsage;

/* These follow in the same frame. */
typedef enum FrameActivity {
    ACTIVITY_NETWORK_BYTES,
    ACTIVITY_JOBS, /* commands that run, and neither read input nor listen on a port */
    ACTIVITY_NUMBERS,
} FrameActivity;

/* Points into the buffer that it came from, and is valid until that is next filled. */
typedef struct Frame {
    uint8_t type;
    const char *data;
    size_t size;
} Frame;

/* Takes one frame off the buffer. -EAGAIN if it is incomplete, -EPROTO if it is malformed. */
int frame_take(Buffer *in, Frame *ret);
/* These take from the front of the payload. -EPROTO and NULL mean that there is too little. */
int frame_take_numbers(Frame *frame, uint64_t *ret, size_t count);
const char *frame_take_string(Frame *frame);

void frame_put(Buffer *out, FrameType type, const void *data, size_t size);
void frame_put_text(Buffer *out, FrameType type, const char *text);
/* Empties the bytes into DATA frames. */
void frame_put_data(Buffer *out, Buffer *bytes);
/* For a payload that is sent in another way. */
void frame_put_header(Buffer *out, FrameType type, size_t size);
/* The strings end with NULL, and may be NULL. Those that do not fit are left out. */
void frame_put_record(Buffer *out, FrameType type, const uint64_t *numbers, size_t count,
                      const char *const *strings);
#define NUMBERS(...) (const uint64_t[]){__VA_ARGS__}, COUNT(((const uint64_t[]){__VA_ARGS__}))
#define frame_put_numbers(out, type, ...) frame_put_record(out, type, NUMBERS(__VA_ARGS__), NULL)
