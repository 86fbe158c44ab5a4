/* Passes a session's bytes both ways. Nothing is read that the other side has no room for, so
 * neither direction can hold up the other. */
#include "services/credd/worker/logins/ssh_bridge.h"

#include "services/credd/worker/pushes.h"

#define PIECE (64 * KIB)

/* Any call of libssh's may take in packets for either session. So this waits only if none has come
 * since it last returned. */
static void await_news(Bridge *bridge) {
    static uint64_t seen;

    if (seen == bridge->traffic.in_bytes)
        ssh_event_dopoll(bridge->event, -1);
    seen = bridge->traffic.in_bytes;
}

static bool has_gone(const Side *side) {
    return side->has_closed || !ssh_is_connected(side->session);
}

/* Returns whether anything was read. */
static bool read_some(ssh_channel from, int stream, Buffer *out) {
    int waiting = ssh_channel_poll(from, stream);
    uint32_t size = (uint32_t)MIN_OF(PIECE, waiting > 0 ? (size_t)waiting : 0);

    int count =
        size ? ssh_channel_read_nonblocking(from, buffer_reserve(out, size), size, stream) : 0;
    out->size += count > 0 ? (size_t)count : 0;
    return count > 0;
}

/* Returns whether anything moved. What a closed channel cannot take is dropped. */
static bool write_some(ssh_channel to, int stream, Buffer *data) {
    uint32_t size = (uint32_t)MIN_OF(data->size, ssh_channel_window_size(to));

    if (size > 0)
        (stream ? ssh_channel_write_stderr : ssh_channel_write)(to, data->data, size);
    buffer_consume(data, size);
    return size > 0;
}

static bool pass(ssh_channel from, ssh_channel to, int stream, Buffer *pending) {
    bool read = pending->size == 0 && read_some(from, stream, pending);

    return write_some(to, stream, pending) || read;
}

/* git reads the answer only once it has sent its whole pack. */
static void refuse_push(Bridge *bridge, Buffer *refusal) {
    ssh_channel guest = bridge->guest.channel;
    AUTO_BUFFER Buffer dropped = {0};

    ssh_channel_write(guest, refusal->data, (uint32_t)refusal->size);
    ssh_channel_send_eof(guest);
    while (!ssh_channel_is_eof(guest) && !has_gone(&bridge->guest)) {
        if (!read_some(guest, 0, &dropped))
            await_news(bridge);
        buffer_consume(&dropped, dropped.size);
    }
}

/* The server gets nothing of the input until its list of refs is whole, and allowed. Returns
 * whether anything was read. */
static int check_push(Bridge *bridge, Buffer *input) {
    AUTO_BUFFER Buffer refusal = {0};
    bool read = read_some(bridge->guest.channel, 0, input);

    int r = push_check(buffer_text(input), input->size, bridge->patterns, &refusal);
    if (r == -EACCES)
        refuse_push(bridge, &refusal);
    if (r == -EAGAIN)
        return input->size > PUSH_HEAD_MAX || ssh_channel_is_eof(bridge->guest.channel) ? -EPROTO
                                                                                        : read;
    bridge->checks_push = false;
    return r < 0 ? r : 1;
}

static bool is_drained(ssh_channel channel, const Buffer pending[static 2]) {
    return pending[0].size + pending[1].size == 0 && ssh_channel_poll(channel, 0) <= 0 &&
           ssh_channel_poll(channel, 1) <= 0;
}

/* Returns whether anything moved. */
static int pass_input(Bridge *bridge, Buffer *input) {
    ssh_channel server = bridge->server.channel;

    if (bridge->resized && bridge->terminal)
        ssh_channel_change_pty_size(server, bridge->columns, bridge->rows);
    bridge->resized = false;
    if (bridge->checks_push)
        return check_push(bridge, input);

    bool moved = pass(bridge->guest.channel, server, 0, input);
    if (input->size == 0 && ssh_channel_is_eof(bridge->guest.channel))
        ssh_channel_send_eof(server);
    return moved;
}

/* The process ends next, so the buffers are not freed. */
int ssh_carry(Bridge *bridge) {
    static Buffer input;
    static Buffer output[2];
    ssh_channel guest = bridge->guest.channel;
    ssh_channel server = bridge->server.channel;

    ssh_set_counters(bridge->guest.session, &bridge->traffic, NULL);
    ssh_set_counters(bridge->server.session, &bridge->traffic, NULL);
    while (!has_gone(&bridge->guest)) {
        int moved = pass_input(bridge, &input);
        if (moved < 0)
            return moved;
        moved |= pass(server, guest, 0, &output[0]);
        moved |= pass(server, guest, 1, &output[1]);

        if (has_gone(&bridge->server) && is_drained(server, output))
            break;
        if (ssh_channel_is_eof(server) && is_drained(server, output))
            ssh_channel_send_eof(guest);
        if (!moved)
            await_news(bridge);
    }
    return bridge->status;
}
