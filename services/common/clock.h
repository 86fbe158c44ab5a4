/* The time of day, in microseconds since 1970 and as RFC 3339 has it. */
#pragma once

#include "libipc/text.h"

#define TIME_TEXT_SIZE sizeof("2000-01-01T00:00:00.000000Z")

uint64_t time_now(void);
/* In UTC, so that times sort as text. */
const char *time_format(uint64_t time, char out[static TIME_TEXT_SIZE]);
/* Takes any offset from UTC, and a fraction of a second, which it ignores. */
int time_parse(const char *text, uint64_t *ret, Error *error);
/* The same, with the fraction. */
int time_parse_exactly(const char *text, uint64_t *ret, Error *error);
