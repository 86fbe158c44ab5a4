/* Logging: structured fields when the journal listens, plain lines on stderr otherwise. */
#pragma once

#include <syslog.h>

#include "libipc/text.h"

void log_open(const char *name);
void log_set_level(int level);

/* The sandbox may be NULL. Control characters never reach the log. */
void log_about(int level, const char *sandbox, const char *format, ...) PRINTF(3, 4);

#define log_info(...) log_about(LOG_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_about(LOG_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_about(LOG_ERR, NULL, __VA_ARGS__)
