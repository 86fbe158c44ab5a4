/* The patterns of a .dockerignore file. */
#include "cli/templates/ignore.h"

#include <fnmatch.h>

#include "services/common/buffer.h"

#define BLANKS " \t"

static char *normalize(char *line) {
    bool excepts = *line == '!';
    Buffer pattern = {0};

    for (char *rest = line + excepts + strspn(line + excepts, BLANKS), *part;
         (part = strsep(&rest, "/"));)
        if (*part && !streq(part, "."))
            buffer_printf(&pattern, "%s%s", pattern.size ? "/" : excepts ? "!" : "", part);
    return buffer_text(&pattern);
}

void ignore_parse(const char *text, Strings *patterns) {
    AUTO_FREE char *copy = must(strdup(text));

    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));) {
        size_t length = strlen(line);
        while (length > 0 && strchr(BLANKS, line[length - 1]))
            line[--length] = '\0';
        AUTO_FREE char *pattern = *line == '#' ? NULL : normalize(line + strspn(line, BLANKS));
        if (pattern && *pattern)
            strings_add(patterns, TAKE(pattern));
    }
}

/* fnmatch() knows no **, which stands for any run of characters, slashes too. */
static bool matches(const char *pattern, const char *path) { /* NOLINT(misc-no-recursion) */
    const char *stars = strstr(pattern, "**");

    if (!stars)
        return fnmatch(pattern, path, FNM_PATHNAME | FNM_LEADING_DIR) == 0;
    AUTO_FREE char *head = must(strndup(pattern, (size_t)(stars - pattern)));
    const char *tail = stars + strspn(stars, "*");
    bool whole_parts = *tail == '/';

    for (size_t cut = 0; cut <= strlen(path); cut++) {
        AUTO_FREE char *start = must(strndup(path, cut));
        if (fnmatch(head, start, FNM_PATHNAME) != 0)
            continue;
        for (const char *rest = path + cut; *rest; rest++)
            if (!*tail || ((!whole_parts || rest == path + cut || rest[-1] == '/') &&
                           matches(tail + whole_parts, rest)))
                return true;
    }
    return false;
}

bool ignore_excludes(const Strings *patterns, const char *path) {
    for (size_t i = patterns->count; i-- > 0;) {
        bool excepts = *patterns->items[i] == '!';
        if (matches(patterns->items[i] + excepts, path))
            return !excepts;
    }
    return false;
}

bool ignore_has_exceptions(const Strings *patterns) {
    for (size_t i = 0; i < patterns->count; i++)
        if (*patterns->items[i] == '!')
            return true;
    return false;
}
