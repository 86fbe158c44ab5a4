/* Identifiers: unguessable, and safe as file names, host names and parts of a URL. */
#pragma once

#include "libipc/fields.h"
#include "services/common/string_list.h"

#define ID_LENGTH 20
#define ID_SIZE (ID_LENGTH + 1)
#define FIELD_ID(name, out) FIELD_STRING(name, out, REQUIRED, ID_LENGTH, ID_LENGTH)

void random_bytes(void *data, size_t size);
/* Writes twice the size in digits, and a terminator. */
void hex_encode(const void *data, size_t size, char *out);

void id_generate(char out[static ID_SIZE]);
bool id_is_valid(const char *text);
int id_check(const char *text, Error *error);
/* Sorts the ids, and returns as many of those after that one as fit well in a message. */
json_object *ids_page(Strings *ids, const char *after);

/* A name that a person chose: of a template, project, organisation or key. */
#define NAME_LENGTH_MAX 63
int name_check(const char *what, const char *text, Error *error);
/* Those of a template's tag. */
#define TAG_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
