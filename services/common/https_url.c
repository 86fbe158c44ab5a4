/* The address of a server that credd speaks to on a secret's behalf. */
#include "services/common/https_url.h"

int https_url_parse(const char *what, const char *text, HttpsUrl *ret, Error *error) {
    const char *rest = strlen(text) <= HTTPS_URL_MAX ? after_prefix(text, "https://") : NULL;
    AUTO_FREE char *authority = rest ? must(strndup(rest, strcspn(rest, "/"))) : NULL;
    const char *target = rest ? rest + strlen(authority) : "";
    HttpsUrl url = {0};

    if (!rest || !endpoint_parse(authority, "443", &url.endpoint) ||
        target[strspn(target, TAG_LETTERS "/~%?&=:@+,")])
        return ERROR_SET(error, ERR_INVALID_ARGUMENT,
                         "%s must be https://HOST[:PORT][/PATH], of up to %d bytes", what,
                         HTTPS_URL_MAX);
    TEXT_COPY(url.target, target);
    *ret = url;
    return 0;
}

char *https_url_below(const HttpsUrl *url, const char *path) {
    size_t length = strcspn(url->target, "?");

    while (length > 0 && url->target[length - 1] == '/')
        length--;
    return text_format("%.*s%s", (int)length, url->target, path);
}
