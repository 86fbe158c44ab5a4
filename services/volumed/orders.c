/* Runs calls on threads, keeping the order of those about one id. */
#include "services/volumed/orders.h"

#include "services/common/job.h"
#include "services/common/storage.h"

#define THREADS_MAX 32

static TAILQ_HEAD(, Order) orders = TAILQ_HEAD_INITIALIZER(orders);
static unsigned running;

static void start_eligible(void);

static void work(void *userdata) {
    Order *order = userdata;

    order->result = order->run(order, &order->error);
}

static void answer(Order *order) {
    TAILQ_REMOVE(&orders, order, link);
    if (order->result < 0)
        ipc_reply_error(order->call, &order->error);
    else
        ipc_reply(order->call, JSON_PACK({"seal", json_str(*order->seal ? order->seal : NULL)}),
                  &order->fds);
    ipc_fds_done(&order->fds);
    free(order);
}

static void done(void *userdata) {
    running--;
    answer(userdata);
    start_eligible();
}

/* A read-only source can be shared by any number of orders. */
static bool changes(const Order *order, const char *id) {
    return streq(order->volume.id, id) ||
           (streq(order->source.id, id) && streq(order->source.kind, STORAGE_SANDBOXES));
}

static bool has_to_wait(const Order *order) {
    for (const Order *other = TAILQ_FIRST(&orders); other != order; other = TAILQ_NEXT(other, link))
        if (changes(order, other->volume.id) ||
            (*other->source.id && changes(other, other->source.id) &&
             changes(order, other->source.id)))
            return true;
    return false;
}

static void start_eligible(void) {
    for (Order *order = TAILQ_FIRST(&orders), *next; order && running < THREADS_MAX; order = next) {
        next = TAILQ_NEXT(order, link);
        if (order->started || has_to_wait(order))
            continue;

        int r = job_start(work, done, order);
        if (r < 0) {
            order->result = ERROR_ERRNO(&order->error, r, "cannot start a thread");
            answer(order);
        } else {
            order->started = true;
            running++;
        }
    }
}

int order_place(IpcCall *call, const Order *order) {
    Order *placed = NEW(Order);

    *placed = *order;
    placed->call = call;
    TAILQ_INSERT_TAIL(&orders, placed, link);
    start_eligible();
    return 0;
}
