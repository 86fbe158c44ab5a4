/* Finds the name that someone may have meant. */
#include "cli/base/spelling.h"

#include <ctype.h>

#define LENGTH_MAX 64

static bool same(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters have to be added, dropped, changed, or swapped with their neighbour. */
static size_t distance(const char *a, const char *b) {
    size_t table[LENGTH_MAX + 1][LENGTH_MAX + 1];
    size_t rows = strnlen(a, LENGTH_MAX);
    size_t columns = strnlen(b, LENGTH_MAX);

    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0)
                best = MIN_OF(MIN_OF(table[i - 1][j], table[i][j - 1]) + 1,
                              table[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                best = MIN_OF(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    return table[rows][columns];
}

void nearest_offer(Nearest *nearest, const char *name) {
    size_t far = distance(nearest->given, name);

    if (strlen(nearest->given) > 3 &&
        (strstr(name, nearest->given) || after_prefix(nearest->given, name)))
        far = MIN_OF(far, 2);
    if (strlen(nearest->given) > 3 && after_prefix(name, nearest->given))
        far = MIN_OF(far, 1);
    if (!nearest->name || far < nearest->distance) {
        nearest->name = name;
        nearest->distance = far;
    }
}

const char *nearest_hint(Nearest *nearest) {
    size_t letters = strlen(nearest->given + strspn(nearest->given, "-"));

    if (!nearest->name || nearest->distance > (letters > 3 ? 2 : 1))
        return "";
    snprintf(nearest->hint, sizeof(nearest->hint), " (did you mean %s?)", nearest->name);
    return nearest->hint;
}
