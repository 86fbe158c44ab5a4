/* What a sandbox may know of a repository's remotes. It is pure. */
#pragma once

/* The URL without a password, a token, a query or a fragment, allocated. NULL for one that is only
 * of use on this machine, such as a path or a helper's command. */
char *remote_without_credentials(const char *url);
