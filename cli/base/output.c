/* Results on stdout. */
#include "cli/base/output.h"

#include <stdarg.h>

#include "cli/base/human.h"
#include "services/common/buffer.h"

#define COLUMNS_MAX 16

static void print_json_text(const char *text) {
    AUTO_FREE char *escaped = text_escape_json(text);

    puts(escaped);
}

void print_json_line(json_object *value) {
    print_json_text(json_text(value));
}

void print_json(json_object *value) {
    print_json_text(json_object_to_json_string_ext(
        value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE));
}

/* Some values come from a guest, and must not be able to drive the terminal. */
static char *printable(json_object *value) {
    char *text = must(strdup(value ? json_object_get_string(value) : "-"));

    text_sanitize(text);
    return text;
}

/* Row 0 holds the titles. */
static char *cell(json_object *rows, size_t row, const Column *column) {
    if (row == 0)
        return must(strdup(column->title));
    json_object *value = json_member(json_object_array_get_idx(rows, row - 1), column->member);
    AUTO_JSON json_object *human = !column->is_human ? NULL
                                   : streq(column->member, "created_at")
                                       ? human_age(json_object_get_string(value))
                                       : human_value(column->member, value);
    return printable(human ? human : value);
}

static bool is_shown(json_object *rows, const Column *column) {
    for (size_t row = 0; column->is_optional && row < json_object_array_length(rows); row++)
        if (json_member(json_object_array_get_idx(rows, row), column->member))
            return true;
    return !column->is_optional;
}

void print_table(json_object *rows, const Column *columns) {
    size_t count = json_object_array_length(rows);
    const Column *shown[COLUMNS_MAX + 1] = {0};
    int widths[COLUMNS_MAX] = {0};

    for (size_t i = 0, used = 0; used < COLUMNS_MAX && columns[i].title; i++)
        if (is_shown(rows, &columns[i]))
            shown[used++] = &columns[i];
    for (size_t row = 0; row <= count; row++)
        for (size_t i = 0; shown[i]; i++) {
            AUTO_FREE char *text = cell(rows, row, shown[i]);
            if ((int)strlen(text) > widths[i])
                widths[i] = (int)strlen(text);
        }
    for (size_t row = 0; row <= count; row++)
        for (size_t i = 0; shown[i]; i++) {
            AUTO_FREE char *text = cell(rows, row, shown[i]);
            if (shown[i + 1])
                printf("%-*s  ", widths[i], text);
            else
                puts(text);
        }
}

void print_members(json_object *object) {
    json_object_object_foreach (object, name, value) {
        AUTO_FREE char *label = text_format("%s:", name);
        AUTO_FREE char *text = printable(value);

        text_sanitize(label);
        AUTO_JSON json_object *human = human_value(name, value);
        printf(human ? "%-12s %s (%s)\n" : "%-12s %s%s\n", label, text,
               human ? json_object_get_string(human) : "");
    }
}

void print_rows(const Arguments *arguments, json_object *rows, const Column *columns) {
    if (arguments->values[OPTION_JSON])
        print_json(rows);
    else if (json_object_is_type(rows, json_type_array))
        print_table(rows, columns);
}

void print_object(const Arguments *arguments, json_object *object) {
    (arguments->values[OPTION_JSON] ? print_json : print_members)(object);
}

void print_line(const char *format, ...) {
    AUTO_FREE char *text = NULL;
    va_list values;

    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    text_sanitize(must(length < 0 ? NULL : text));
    puts(text);
}

char *shell_quote(const char *text) {
    AUTO_BUFFER Buffer inside = {0};

    for (; *text; text++)
        buffer_append(&inside, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    return text_format("'%s'", buffer_text(&inside));
}

void json_array_extend(json_object *array, json_object *more) {
    if (!json_object_is_type(more, json_type_array))
        return;
    for (size_t i = 0; i < json_object_array_length(more); i++)
        json_object_array_add(array, json_object_get(json_object_array_get_idx(more, i)));
}

json_object *json_from_strings(const Strings *strings) {
    json_object *array = strings->count > 0 ? json_array() : NULL;

    for (size_t i = 0; i < strings->count; i++)
        json_object_array_add(array, json_str(strings->items[i]));
    return array;
}
