/* Runs git and other programs of this machine. */
#pragma once

#include "services/common/buffer.h"
#include "services/common/string_list.h"

typedef struct Program {
    const char *directory;
    const char *const *variables; /* NAME=VALUE, besides this process's; may be NULL */
    Buffer *input;                /* or else the descriptor, unless that is 0 */
    int input_fd;
    int output_fd; /* unless it is 0 */
} Program;

/* The output is optional. A failure has what the program wrote to stderr. */
int program_run(const Program *program, const char *const *argv, Buffer *output, Error *error);

/* These run git without hooks. The second yields the output without its last line's end. */
int git_run(const Program *program, const char *const *words, Buffer *output, Error *error);
int git_get(const Program *program, const char *const *words, char **ret, Error *error);
#define GIT(program, error, ...) git_run(program, ARGV(__VA_ARGS__), NULL, error)
#define GIT_GET(program, ret, error, ...) git_get(program, ARGV(__VA_ARGS__), ret, error)
#define IN(path) (&(const Program){path})

/* Whether the text is the whole name of an object. */
bool git_is_object_name(const char *text);
/* Returns each string of a list that NULs end, and then NULL. It starts from NULL. */
const char *list_next(const Buffer *list, const char *previous);
