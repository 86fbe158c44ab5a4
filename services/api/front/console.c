/* Serves the console's files. */
#include "services/api/front/console.h"

#include "services/api/front/console_files.h"
#include "services/api/front/port_cookie.h"

#define ROOT "/console/"
#define ASSETS "assets/"

/* Trusted types leave the page no way to turn text into markup or script. */
#define PAGE_HEADERS                                                                               \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "           \
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "                    \
    "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'\r\n"         \
    "X-Frame-Options: DENY\r\n"                                                                    \
    "Referrer-Policy: no-referrer\r\n"                                                             \
    "Cross-Origin-Opener-Policy: same-origin\r\n"                                                  \
    "Cross-Origin-Resource-Policy: same-origin\r\n"                                                \
    "Origin-Agent-Cluster: ?1\r\n"

static bool path_is(const char *target, const char *path) {
    const char *rest = after_prefix(target, path);

    return rest && (*rest == '\0' || *rest == '?');
}

/* Each view has its own address, and all are the same page. */
static const ConsoleFile *find_file(const char *below) {
    if (!after_prefix(below, ASSETS))
        return console_files;
    for (const ConsoleFile *file = console_files; file->path; file++)
        if (path_is(below, file->path))
            return file;
    return NULL;
}

int console_serve(HttpRequest *request, Error *error) {
    const HttpMessage *message = &request->message;
    const char *below = after_prefix(message->target, ROOT);

    if (path_is(message->target, "/console") ||
        (path_is(message->target, "/") && port_cookie_wants_page(message))) {
        buffer_add(&request->headers, "Location: " ROOT "\r\n");
        answer_whole(request, 303, NULL, "");
        return 1;
    }
    if (!below)
        return 0;
    if (!streq(message->method, "GET") && !streq(message->method, "HEAD")) {
        buffer_add(&request->headers, "Allow: GET\r\n");
        return ERROR_SET(error, ERR_METHOD_NOT_ALLOWED, "the console's files can only be read");
    }
    const ConsoleFile *file = find_file(below);
    if (!file)
        return ERROR_SET(error, ERR_NOT_FOUND,
                         "this release's console has no such file; reload the page");

    request->immutable = file != console_files;
    buffer_printf(&request->headers, PAGE_HEADERS "Content-Type: %s\r\n%s", file->type,
                  request->immutable ? "Content-Encoding: gzip\r\n" : "");
    answer_begin(request, 200, file->size);
    answer_piece(request, file->data, file->size);
    return 1;
}
