/* The process's one event loop. Arming a source cannot fail short of an exhausted host. */
#pragma once

#include <sys/epoll.h>
#include <systemd/sd-event.h>

#include "libipc/base.h"

sd_event *loop(void);

/* The monotonic clock. */
uint64_t loop_now(void);

/* (Re)arms a one-shot timer. The handler and userdata are those of the first call. */
void loop_timer(sd_event_source **source, uint64_t delay, sd_event_time_handler_t handler,
                void *userdata);

/* Watches a descriptor that the caller keeps open for as long as the source lives. */
void loop_watch(sd_event_source **source, int fd, uint32_t events, sd_event_io_handler_t handler,
                void *userdata);

/* Changes what is watched. With no events, not even a hang-up is reported. */
void loop_want(sd_event_source *source, uint32_t events);

void loop_cancel(sd_event_source **source);
