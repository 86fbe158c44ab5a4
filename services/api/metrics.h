/* Counters since api started. */
#pragma once

#include "libipc/base.h"

void metrics_count_response(int status);
void metrics_count_create(bool succeeded, uint64_t duration);
void metrics_count_command(void);
