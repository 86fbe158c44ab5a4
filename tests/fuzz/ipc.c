/* A message from a peer. What is accepted reads the same when it is passed on. */
#include <sys/socket.h>

#include "libipc/message.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int ends[2];
    AUTO_MESSAGE IpcMessage message = {0};
    AUTO_JSON json_object *again = NULL;
    json_object *member = NULL;
    const char *method = NULL;
    Error error = {0};

    if (!ends[0])
        require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    if (send(ends[0], data, size, 0) < 0 || ipc_receive(ends[1], &message) < 0)
        return 0;
    ipc_parse_request(&message, &(int64_t){0}, &method, &member);
    if (ipc_parse_reply(&message, &member, &error) < 0)
        require(text_is_utf8(error.message, strlen(error.message)));

    const char *text = json_text(message.body);
    require(json_parse_object(text, strlen(text), &again, &error) >= 0);
    require(streq(json_text(again), text));
    return 0;
}
