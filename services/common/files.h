/* Small files, and where Bulkhead's programs are. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "libipc/text.h"

/* Reads a file of up to 1 MiB as an allocated string. The size is optional. */
int file_read(int directory, const char *name, char **ret, size_t *ret_size);
/* The same, without trailing white space. NULL if the file cannot be read. */
char *file_read_trimmed(int directory, const char *name);

int write_all(int fd, const void *data, size_t size);
/* Writes to a file that exists, such as one of the kernel's. */
int file_write(int directory, const char *name, const char *text);
/* Creates or replaces a file in one step. It is not flushed. */
int file_replace(int directory, const char *name, const char *text, mode_t mode);

/* An O_PATH descriptor, to resolve names from. */
int directory_open(int parent, const char *name);
/* Calls the function for each entry, stopping at its first failure. */
int directory_each(int parent, const char *name, int (*visit)(const char *entry, void *userdata),
                   void *userdata);

/* Returns the root of a small, empty tmpfs that is mounted nowhere. Needs CAP_SYS_ADMIN. */
int tmpfs_create(void);

/* The path of one of Bulkhead's own programs, found from the running one, so that an installation
 * works under any prefix. */
char *program_path(const char *name);
/* Looks a name up on PATH, unless it has a slash. NULL if there is no such executable. */
char *program_find(const char *name);
