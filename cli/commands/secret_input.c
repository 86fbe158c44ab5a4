/* Reads a secret from standard input. */
#include "cli/commands/secret_input.h"

#include <ctype.h>
#include <termios.h>

#include "cli/base/terminal.h"
#include "services/common/secret.h"

int secret_read_value(const char *noun, Buffer *value, Error *error) {
    struct termios usual;
    bool typed = tcgetattr(STDIN_FILENO, &usual) == 0;
    int r;

    if (typed) {
        struct termios silent = usual;
        silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
        interrupts_catch();
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent);
        fprintf(stderr, "%c%s: ", toupper(*noun), noun + 1);
    }
    do
        r = buffer_read(value, STDIN_FILENO, 4 * KIB);
    while (r > 0 && !typed && value->size <= SECRET_TEXT_MAX + KIB);
    if (typed)
        tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    if (r < 0)
        return ERROR_ERRNO(error, r, "cannot read the %s", noun);

    /* As echo, an editor or a Windows shell leaves it. */
    buffer_consume(value, text_bom_size(buffer_text(value)));
    while (value->size > 0 && strchr("\r\n\t ", value->data[value->size - 1]))
        value->size--;
    if (value->size == 0)
        return ERROR_SET(error, ERR_USAGE, "standard input must hold the %s, and is empty", noun);
    if (value->size > SECRET_TEXT_MAX)
        return ERROR_SET(error, ERR_INVALID_ARGUMENT, "a secret's value may have %d KiB",
                         (int)(SECRET_TEXT_MAX / KIB));
    return text_is_utf8(value->data, value->size)
               ? 0
               : ERROR_SET(error, ERR_INVALID_ARGUMENT, "the %s must be text in ASCII or UTF-8",
                           noun);
}
