/* Identifiers: unguessable, and safe as file names, host names and parts of a URL. */
#pragma once

#include "libipc/fields.h"
#include "services/common/string_list.h"

#define ID_LETTERS "abcdefghijklmnopqrstuvwxyz234567"
#define ID_LENGTH 20
#define ID_SIZE (ID_LENGTH + 1)
#define FIELD_ID(name, out) FIELD_STRING(name, out, REQUIRED, ID_LENGTH, ID_LENGTH)

void random_bytes(void *data, size_t size);
/* Writes twice the size in digits, and a terminator. */
void hex_encode(const void *data, size_t size, char *out);

void id_generate(char out[static ID_SIZE]);
bool id_is_valid(const char *text);
int id_check(const char *text, Error *error);

/* An API key is this and so many random bytes in hexadecimal. Some E2B clients accept no other. */
#define KEY_PREFIX "e2b_"
#define KEY_BYTES 20
/* Whether any part of the text has the shape of a key. */
bool key_is_within(const char *text);

/* A token opens one thing for as long as the API key that got it is good; see api's tokens.h. */
#define TOKEN_LENGTH 26
#define TOKEN_SIZE (TOKEN_LENGTH + 1)
/* A long id is a sandbox's id, this mark and a token. No generated id or token has the mark. */
#define LONG_ID_MARK '0'
#define LONG_ID_LENGTH (ID_LENGTH + 1 + TOKEN_LENGTH)
#define LONG_ID_SIZE (LONG_ID_LENGTH + 1)

/* Writes five bits of each byte as a letter or digit, and a terminator. */
void id_encode(const uint8_t *bytes, size_t length, char *out);
/* The token within the long id that the text begins with, or NULL. The text may be NULL. */
const char *long_id_token(const char *text);
/* Removes the mark and the token from a long id at the start of the text, or from every one. */
void id_shorten(char *text);
void ids_shorten(char *text);
/* Copies a text for a record: without tokens or control characters, and cut to the size.
 * The cut comes last, so that it cannot leave a part of a token. */
void text_copy_for_record(char *out, size_t size, const char *text);
/* The same, and one that has been cut ends with "…", so that it does not look whole. */
void path_copy_for_record(char *out, size_t size, const char *path);
/* Copies an id or a long id as an id. Any other text is copied as something that is no valid id. */
void id_copy(char out[static ID_SIZE + 1], const char *text);

/* Sorts the ids, and returns as many of those after that one as fit well in a message. */
json_object *ids_page(Strings *ids, const char *after);

/* A name that a person chose: of a template, project, organisation or key. */
#define NAME_LENGTH_MAX 63
int name_check(const char *what, const char *text, Error *error);
/* A user's name may also be an e-mail address. */
int user_name_check(const char *text, Error *error);
#define FIELD_USER(name, out, required) FIELD_STRING(name, out, required, 1, NAME_LENGTH_MAX)
/* Those of a template's tag. */
#define TAG_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-"
