/* A list of strings that it owns. */
#include "services/common/string_list.h"

void strings_add(Strings *strings, char *item) {
    strings->items = must(reallocarray(strings->items, strings->count + 2, sizeof(char *)));
    strings->items[strings->count++] = item;
    strings->items[strings->count] = NULL;
}

void strings_extend(Strings *strings, const char *const *items) {
    for (; *items; items++)
        strings_add(strings, must(strdup(*items)));
}

void strings_done(Strings *strings) {
    while (strings->count > 0)
        free(strings->items[--strings->count]);
    free(TAKE(strings->items));
}
