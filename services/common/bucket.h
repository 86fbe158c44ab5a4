/* A limit of so many events in a period, all of which may come at once. */
#pragma once

#include "libipc/base.h"

/* All zeroes is a full one. */
typedef struct Bucket {
    uint64_t full_at; /* in nanoseconds, so that a high rate stays exact */
} Bucket;

/* How long until there is room for one more event, which is 0 if there is now. */
static inline uint64_t bucket_wait(const Bucket *bucket, uint64_t rate, uint64_t period,
                                   uint64_t now) {
    uint64_t room_at = bucket->full_at + period * 1000 / rate;
    uint64_t horizon = (now + period) * 1000;

    return room_at > horizon ? (room_at - horizon + 999) / 1000 : 0;
}

/* The same, and counts the event if there is room. */
static inline uint64_t bucket_take(Bucket *bucket, uint64_t rate, uint64_t period, uint64_t now) {
    uint64_t wait = bucket_wait(bucket, rate, period, now);

    if (wait == 0)
        bucket->full_at =
            (bucket->full_at > now * 1000 ? bucket->full_at : now * 1000) + period * 1000 / rate;
    return wait;
}
