/* The console's files, which are built into the program. */
#pragma once

#include <stddef.h>

typedef struct ConsoleFile {
    const char *path; /* below /console/ */
    const char *type;
    const char *data;
    size_t size;
} ConsoleFile;

/* console/bundle.py writes it. The page comes first, and an empty entry last. The others are
 * compressed with gzip, and have a digest of their content in their names. */
extern const ConsoleFile console_files[];
