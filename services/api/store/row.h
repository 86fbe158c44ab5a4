/* Rows as structs, with a member for each column. */
#pragma once

#include "services/api/wire/json.h"

/* The kinds of column. SQL's null reads as "", 0, false, NULL and -1, in this order. So does a
 * column that the statement does not yield, and each column of a row that was not found. So test a
 * text with `*row->name`. */
#define MEMBER_TEXT const char *
#define MEMBER_INTEGER int64_t
#define MEMBER_FLAG bool
#define MEMBER_JSON json_object *
#define MEMBER_NULLABLE int64_t
#define READ_TEXT json_string
#define READ_INTEGER json_integer
#define READ_FLAG json_flag
#define READ_JSON json_member
#define READ_NULLABLE(json, name) (json_member(json, name) ? json_integer(json, name) : -1)
#define ROW_MEMBER(kind, name) MEMBER_##kind name;
#define ROW_READ(kind, name) row->name = READ_##kind(row->json, #name);

/* Declares a row and a list of them, such as DiskRow and DiskRows, from a table of X(kind, name).
 * `json` owns all that the members point to, and is NULL if there is no such row. A list's items
 * are borrowed from it. Each _fill() sets the members from `json`, and passes the result on. */
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types
#define ROW_TYPE(Row, TABLE)                                                                       \
    typedef struct Row {                                                                           \
        json_object *json;                                                                         \
        TABLE(ROW_MEMBER)                                                                          \
    } Row;                                                                                         \
    static inline int Row##_fill(Row *row, int result) {                                           \
        TABLE(ROW_READ) return result;                                                             \
    }                                                                                              \
    struct Row##s {                                                                                \
        json_object *json;                                                                         \
        Row *items;                                                                                \
        size_t count;                                                                              \
    };                                                                                             \
    static inline int Row##s_fill(struct Row##s *rows, int result) {                               \
        rows->items = rows_allocate(rows->json, sizeof(Row), &rows->count);                        \
        for (size_t i = 0; i < rows->count; i++)                                                   \
            Row##_fill(&rows->items[i], result);                                                   \
        return result;                                                                             \
    }                                                                                              \
    typedef struct Row##s Row##s
// NOLINTEND(bugprone-macro-parentheses)
void *rows_allocate(json_object *array, size_t size, size_t *ret_count);

/* Both take a row or a list. ROW_REF() is a copy that stays valid if the original is replaced. */
void row_done(void *row);
#define AUTO_ROW CLEANUP(row_done)
#define ROW_REF(row) (json_object_get((row).json), (row))

/* Columns to write are a JSON object, made by these macros so that the compiler checks each name
 * and type. As in JSON_PACK(), a NULL value is left out. Values are shared, and not taken. */
typedef struct Change {
    const char *column;
    json_object *value;
    bool clears;
} Change;
json_object *changes_apply(json_object *columns, const Change *changes);
#define CHANGE(columns, ...) changes_apply(columns, (const Change[]){__VA_ARGS__, {0}})
#define CHANGES(...) CHANGE(json_empty(), __VA_ARGS__)

// clang-format off
#define COLUMN_OF(row, column) (sizeof(&(row)->column) ? #column : "")
#define TO_JSON(member) _Generic(member, const char *: json_str, int64_t: json_int, \
                                 bool: json_boolean, json_object *: json_object_get)
#define FROM_JSON(member) _Generic(member, const char *: json_string, int64_t: json_integer, \
                                   bool: json_flag, json_object *: json_member)
#define SET_IN(Row, column, value) {#column, TO_JSON((Row){0}.column)(value)}
/* That column as the row has it, for CHANGE() or JSON_PACK(). */
#define FROM(row, column) {#column, json_object_get(json_member((row)->json, COLUMN_OF(row, column)))}
// clang-format on

/* These change a row in memory only. ROW_SET() with NULL makes the column null. */
#define ROW_UPDATE(Row, row, ...) (CHANGE((row)->json, __VA_ARGS__), Row##_fill(row, 0))
#define ROW_SET(row, column, value)                                                                \
    (json_object_object_add((row)->json, #column, TO_JSON((row)->column)(value)),                  \
     (row)->column = FROM_JSON((row)->column)((row)->json, #column))

/* For statements that only name a sandbox, a build, a disk or the like. */
#define ID_ROW(X) X(TEXT, id) X(TEXT, kind) X(INTEGER, project_id)
ROW_TYPE(IdRow, ID_ROW);

/* Each entry declares the function of one statement, and statements.c defines it.
 * DB_ROW(db_disk_get, (const char *id), DiskRow, "SELECT ... $1", id) is
 * int db_disk_get(const char *id, DiskRow *ret, Error *error). query.h says what each yields. */
#ifndef DB_FUNCTION
#define DB_FUNCTION(name, parameters, call) int name parameters
#endif
#define DB_ARGS(...) __VA_ARGS__ __VA_OPT__(, )
#define DB_FILL(f, args, Ret, call) DB_FUNCTION(f, (DB_ARGS args Ret * ret, Error * error), call)
#define DB_GET(f, args, Ret, get, ...) DB_FILL(f, args, Ret, get(SQL(__VA_ARGS__), ret, error))
#define DB_RUN(f, args, ...) DB_FUNCTION(f, (DB_ARGS args Error * error), RUN(error, __VA_ARGS__))
#define DB_ROW(f, args, Row, ...) DB_FILL(f, args, Row, GET_ROW(Row, ret, error, __VA_ARGS__))
#define DB_ROWS(f, args, Rows, ...) DB_FILL(f, args, Rows, GET_ROWS(Rows, ret, error, __VA_ARGS__))
#define DB_LIST(f, args, ...) DB_GET(f, args, json_object *, database_run, __VA_ARGS__)
#define DB_OBJECT(f, args, ...) DB_GET(f, args, json_object *, database_get, __VA_ARGS__)
#define DB_VALUE(f, args, ...) DB_GET(f, args, json_object *, database_get_value, __VA_ARGS__)
#define DB_TEXT(f, args, ...) DB_GET(f, args, char *, database_get_text, __VA_ARGS__)
#define DB_INTEGER(f, args, ...) DB_GET(f, args, int64_t, database_get_integer, __VA_ARGS__)
#define DB_FLAG(f, args, ...) DB_GET(f, args, bool, database_get_flag, __VA_ARGS__)

/* At most `limit` rows, after the one with that time and id. */
typedef struct PageSpan {
    int64_t time;
    const char *id;
    int64_t limit;
} PageSpan;
