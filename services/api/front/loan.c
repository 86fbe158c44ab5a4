/* A socket that a worker has lent. */
#include "services/api/front/loan.h"

#include <sys/socket.h>

#include "services/api/wire/stream.h"
#include "services/common/frame.h"

#define READ_SIZE (128 * KIB)
/* Some clients hold a whole chunk in memory. */
#define CHUNK_MAX MIB
#define BATCH_SIZE (512 * KIB)

int loan_begin(Loan *loan, const HttpRequest *request, int *socket, const Buffer *payload) {
    uint64_t size = 0;

    if (request->answerer != BY_WORKER || !request->answered || *socket < 0 ||
        frame_take_numbers(&(Frame){0, payload->data, payload->size}, &size, 1) < 0 || size == 0 ||
        size > request->owed)
        return -EPROTO;
    *loan = (Loan){take_fd(socket), size, .deadline = loop_now() + FILE_PATIENCE};
    return 0;
}

/* Waking for each segment costs more than copying it. After the last byte the mark is back at its
 * default, for the worker. */
static void wake_in_batches(Loan *loan) {
    int mark = (int)MIN_OF(loan->left, BATCH_SIZE);

    if (mark != loan->mark)
        setsockopt(loan->fd, SOL_SOCKET, SO_RCVLOWAT, &mark, sizeof(mark));
    loan->mark = mark;
}

int loan_pass(Loan *loan, HttpRequest *request) {
    Buffer *out = &request->client->out;

    if (loan->chunk_left == 0) {
        loan->chunk_left = MIN_OF(loan->left, CHUNK_MAX);
        if (request->chunked)
            buffer_printf(out, "%zx\r\n", loan->chunk_left);
    }
    size_t most = MIN_OF(loan->chunk_left, READ_SIZE);
    /* The worker has chosen the descriptor, so it may be one that blocks. */
    ssize_t count = recv(loan->fd, buffer_reserve(out, most), most, MSG_DONTWAIT);
    if (count <= 0)
        return count < 0 && errno == EAGAIN && loop_now() < loan->deadline ? 0 : -EPROTO;

    out->size += (size_t)count;
    loan->left -= (size_t)count;
    wake_in_batches(loan);
    loan->chunk_left -= (size_t)count;
    loan->deadline = loop_now() + FILE_PATIENCE;
    request->mid_piece = loan->chunk_left > 0;
    request->owed -= request->owed == UNKNOWN_LENGTH ? 0 : (size_t)count;
    request->ended = request->owed == 0;
    buffer_add(out, request->chunked && loan->chunk_left == 0 ? "\r\n" : "");
    if (loan->left == 0)
        closep(&loan->fd);
    return 1;
}
