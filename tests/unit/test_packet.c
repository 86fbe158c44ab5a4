/* The end of a stream of packets, in services/api/wire/packet.c and libipc/message.c. */
#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <time.h>

#include "libipc/message.h"
#include "services/api/wire/packet.h"
#include "tests/unit/support.h"

/* On two free cores, a plain recvmsg() loses a few packets each second. */
#define RACE_SECONDS 4

static atomic_int handed = -EBADF;
static atomic_bool racing;

static void *send_and_close(void *userdata) {
    while (racing) {
        AUTO_CLOSE int fd = atomic_exchange(&handed, -EBADF);
        if (fd >= 0)
            packet_put(fd, PACKET_END, NULL, 0, -EBADF);
    }
    return NULL;
}

static int make_pair(int *ret_other) {
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends), 0);
    *ret_other = ends[1];
    return ends[0];
}

static void a_last_packet_that_races_the_close_arrives(void **state) {
    AUTO_BUFFER Buffer payload = {0};
    int r = PACKET_END;
    pthread_t peer;

    racing = true;
    assert_int_equal(pthread_create(&peer, NULL, send_and_close, NULL), 0);
    for (time_t end = time(NULL) + RACE_SECONDS; r == PACKET_END && time(NULL) < end;) {
        int other;
        AUTO_CLOSE int fd = make_pair(&other);
        handed = other;
        while ((r = packet_take(fd, &payload, NULL)) == -EAGAIN)
            continue;
    }
    racing = false;
    pthread_join(peer, NULL);
    assert_int_equal(r, PACKET_END);
}

static void a_last_message_arrives_though_its_sender_left_input_unread(void **state) {
    AUTO_MESSAGE IpcMessage message = {0};
    AUTO_CLOSE int other = -EBADF;
    AUTO_CLOSE int fd = make_pair(&other);

    assert_int_equal(write(fd, "{}", 2), 2);
    assert_int_equal(write(other, "{}", 2), 2);
    closep(&other);
    assert_int_equal(ipc_receive(fd, &message), 0);
    assert_int_equal(ipc_receive(fd, &message), -ECONNRESET);
}

static void an_empty_packet_is_the_end_and_its_descriptor_is_not_lost(void **state) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    const struct msghdr header = {.msg_control = control, .msg_controllen = sizeof(control)};
    AUTO_BUFFER Buffer payload = {0};
    AUTO_CLOSE int other = -EBADF;
    AUTO_CLOSE int fd = make_pair(&other);
    int before = open_descriptors();
    int passed = -EBADF;

    memcpy(control, &(struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}, CMSG_LEN(0));
    memcpy(control + CMSG_LEN(0), &other, sizeof(other));
    assert_int_equal(sendmsg(other, &header, 0), 0);
    assert_int_equal(packet_take(fd, &payload, &passed), -ECONNRESET);
    closep(&passed);
    assert_int_equal(open_descriptors(), before);

    assert_int_equal(send(other, "", 0, 0), 0);
    assert_int_equal(packet_take(fd, &payload, &passed), -ECONNRESET);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_last_packet_that_races_the_close_arrives),
        cmocka_unit_test(a_last_message_arrives_though_its_sender_left_input_unread),
        cmocka_unit_test(an_empty_packet_is_the_end_and_its_descriptor_is_not_lost),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
