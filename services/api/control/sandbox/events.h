/* Lifecycle events. The database's triggers write them, and clients follow them. */
#pragma once

#include "services/common/task.h"

/* A project's followers listen on one of these, so that few are woken by another's events. */
typedef struct EventChannel {
    Event announced;
    uint64_t announcements;
    size_t pollers; /* the streams of all records */
} EventChannel;

EventChannel *events_channel(int64_t project_id);
/* Wakes the project's followers, after a change that may have made an event. */
void events_announce(int64_t project_id);
