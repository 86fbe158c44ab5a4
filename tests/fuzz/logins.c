/* What a guest sends before credd logs in for it. The first byte chooses the protocol. A message
 * that is accepted is written again as the same parameters, and git's command has no other quote.
 */
#include "services/credd/worker/logins/pg_wire.h"
#include "services/credd/worker/logins/ssh_words.h"
#include "tests/fuzz/fuzz.h"

static int read_startup(Buffer *in, json_object **ret) {
    AUTO_BUFFER Buffer contents = {0};

    int r = pg_take_message(in, NULL, &contents);
    pg_error_field(&contents, 'M');
    return r < 0 ? r : pg_parse_startup(contents.data, contents.size, ret);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    AUTO_JSON json_object *first = NULL;
    AUTO_JSON json_object *second = NULL;
    AUTO_BUFFER Buffer in = {0};

    if (size == 0)
        return 0;
    buffer_append(&in, data + 1, size - 1);
    if (data[0] == 's') {
        first = ssh_describe_command(buffer_text(&in));
        AUTO_FREE char *again =
            text_format("%s '%s'", json_string(first, "git"), json_string(first, "repository"));
        require(!strpbrk(json_string(first, "repository"), "'\"\\$`;&| \n"));
        require(!json_member(first, "git") || streq(again, buffer_text(&in)));
    } else if (read_startup(&in, &first) >= 0) {
        buffer_done(&in);
        pg_add_startup(&in, PG_VERSION_3, first);
        require(read_startup(&in, &second) >= 0 && json_object_equal(first, second));
    }
    return 0;
}
