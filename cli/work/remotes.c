/* What a sandbox may know of a repository's remotes. */
#include "cli/work/remotes.h"

#include "libipc/text.h"

/* Over HTTP a token often stands as the user. git takes a password with a slash in it only if that
 * is encoded, but one that is not must not pass either, so the last @ counts. */
char *remote_without_credentials(const char *url) {
    size_t scheme = strcspn(url, ":/");
    const char *rest = after_prefix(url + scheme, "://");
    bool is_ssh = !rest || after_prefix(url, "ssh:") || after_prefix(url, "git+ssh:");

    if (url[scheme] != ':' || url[scheme + 1] == ':' || after_prefix(url, "file:"))
        return NULL;
    rest = rest ? rest : url;
    const char *at = strrchr(rest, '@');
    const char *host = at ? at + 1 : rest;
    int user = at && is_ssh ? (int)strcspn(rest, ":@") : 0;
    return text_format("%.*s%.*s%s%.*s", (int)(rest - url), url, user, rest, user ? "@" : "",
                       (int)strcspn(host, "?#"), host);
}
