/* Results on stdout. */
#pragma once

#include "cli/base/arguments.h"
#include "libipc/fields.h"

typedef struct Column {
    const char *title;
    const char *member;
    bool is_human;    /* a size or a duration is shown for people, and "created_at" as an age */
    bool is_optional; /* it is left out if no row has it */
} Column;

/* Control characters are escaped. The second prints one line. */
void print_json(json_object *value);
void print_json_line(json_object *value);
/* Prints an array of objects. The columns end with an empty entry. */
void print_table(json_object *rows, const Column *columns);
/* Prints each member of an object on a line of its own. */
void print_members(json_object *object);

/* The same two, or JSON if --json was given. */
void print_rows(const Arguments *arguments, json_object *rows, const Column *columns);
void print_object(const Arguments *arguments, json_object *object);
/* Control characters never reach the terminal. */
void print_line(const char *format, ...) PRINTF(1, 2);
/* As one word for a shell, allocated. */
char *shell_quote(const char *text);

/* Adds the elements of one array to another. Anything but an array has none. */
void json_array_extend(json_object *array, json_object *more);
/* An array, or NULL if there are none. */
json_object *json_from_strings(const Strings *strings);
