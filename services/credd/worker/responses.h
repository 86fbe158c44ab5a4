/* The relay's hooks that keep secrets out of a server's responses. */
#pragma once

#include "services/common/relay/relay.h"

/* From now on, this text is masked in every response. */
void responses_mask(const char *text);
/* For a caller that masks the remaining texts again at once. */
void responses_unmask_all(void);
/* Changes a request so that its response can be read. */
void responses_prepare(Exchange *exchange);

int responses_check_head(Exchange *exchange, Error *error);
int responses_filter(Exchange *exchange, const char *data, size_t size);
void responses_end(Exchange *exchange);
