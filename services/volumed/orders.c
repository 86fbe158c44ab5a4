/* Runs calls on threads, keeping the order of those about one id. */
#include "services/volumed/orders.h"

#include <sys/queue.h>

#include "services/common/job.h"
#include "services/common/log.h"

#define THREADS_MAX 32

typedef struct Order {
    TAILQ_ENTRY(Order) link;
    IpcCall *call;
    Action action;
    Volume volume, source;
    bool started;
    int result;
    Error error;
} Order;

static TAILQ_HEAD(, Order) orders = TAILQ_HEAD_INITIALIZER(orders);
static unsigned running;

static void start_eligible(void);

static void work(void *userdata) {
    Order *order = userdata;

    if (order->action == ACTION_IMPORT)
        order->result = store_import(&order->volume, &order->call->fds, &order->error);
    else if (order->action == ACTION_SNAPSHOT)
        order->result = store_snapshot(&order->volume, &order->source, &order->error);
    else
        order->result = store_delete(&order->volume, &order->error);
}

static void answer(Order *order) {
    TAILQ_REMOVE(&orders, order, link);
    if (order->result < 0)
        ipc_reply_error(order->call, &order->error);
    else
        ipc_reply(order->call, NULL, NULL);
    free(order);
}

static void done(void *userdata) {
    Order *order = userdata;

    if (order->result >= 0)
        log_about(LOG_DEBUG, order->volume.id, "%s in %s",
                  order->action == ACTION_DELETE ? "deleted" : "created", order->volume.kind);
    running--;
    answer(order);
    start_eligible();
}

static bool is_first_for_id(const Order *order) {
    const Order *other = TAILQ_FIRST(&orders);

    while (!streq(other->volume.id, order->volume.id))
        other = TAILQ_NEXT(other, link);
    return other == order;
}

static void start_eligible(void) {
    for (Order *order = TAILQ_FIRST(&orders), *next; order && running < THREADS_MAX; order = next) {
        next = TAILQ_NEXT(order, link);
        if (order->started || !is_first_for_id(order))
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

void order_place(IpcCall *call, Action action, const Volume *volume, const Volume *source) {
    Order *order = NEW(Order);

    *order = (Order){.call = call, .action = action, .volume = *volume};
    if (source)
        order->source = *source;
    TAILQ_INSERT_TAIL(&orders, order, link);
    start_eligible();
}
