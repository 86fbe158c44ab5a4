/* The process's one event loop. Arming a source cannot fail short of an exhausted host. */
#include "libipc/loop.h"

#include <time.h>

static void require(int result) {
    if (result >= 0)
        return;
    fprintf(stderr, "the event loop failed: %s\n", strerror(-result));
    abort();
}

sd_event *loop(void) {
    static sd_event *event;

    if (!event)
        require(sd_event_default(&event));
    return event;
}

uint64_t loop_now(void) {
    struct timespec now = {0};

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SEC + (uint64_t)now.tv_nsec / 1000;
}

void loop_timer(sd_event_source **source, uint64_t delay, sd_event_time_handler_t handler,
                void *userdata) {
    uint64_t when = loop_now() + delay;

    /* sd-event's default accuracy is 250 ms, which is longer than a whole create. */
    if (!*source)
        require(sd_event_add_time(loop(), source, CLOCK_MONOTONIC, when, 1, handler, userdata));
    require(sd_event_source_set_time(*source, when));
    require(sd_event_source_set_enabled(*source, SD_EVENT_ONESHOT));
}

void loop_watch(sd_event_source **source, int fd, uint32_t events, sd_event_io_handler_t handler,
                void *userdata) {
    loop_cancel(source);
    require(sd_event_add_io(loop(), source, fd, events, handler, userdata));
}

void loop_want(sd_event_source *source, uint32_t events) {
    if (events)
        require(sd_event_source_set_io_events(source, events));
    require(sd_event_source_set_enabled(source, events ? SD_EVENT_ON : SD_EVENT_OFF));
}

void loop_cancel(sd_event_source **source) {
    *source = sd_event_source_disable_unref(*source);
}
