/* The texts that the worker for SSH has to understand. */
#include "services/credd/worker/logins/ssh_words.h"

#include "services/common/buffer.h"
#include "services/common/id.h"

#define COMMAND_MAX 4096

json_object *ssh_describe_command(const char *command) {
    static const char *const programs[] = {"git-upload-pack", "git-receive-pack",
                                           "git-upload-archive"};

    for (size_t i = 0; i < COUNT(programs); i++) {
        const char *quoted = after_prefix(command, programs[i]);
        const char *path = quoted ? after_prefix(quoted, " '") : NULL;
        size_t length = path ? strspn(path, TAG_LETTERS "/~@+") : 0;
        if (length > 0 && length <= COMMAND_MAX && streq(path + length, "'") && *path != '-' &&
            !strstr(path, ".."))
            return JSON_PACK({"git", json_str(programs[i])},
                             {"repository", must(json_object_new_string_len(path, (int)length))});
    }

    /* A command that is changed here is no longer equal to any that a binding lists. */
    AUTO_FREE char *shown = must(strndup(command, COMMAND_MAX));
    text_sanitize(shown);
    AUTO_FREE char *marked = text_format("%s%s", shown, streq(shown, command) ? "" : "\u2026");
    return JSON_PACK({"command", json_str(marked)});
}

static bool has_word(json_object *pins, const char *wanted) {
    for (size_t i = 0; i < json_object_array_length(pins); i++) {
        AUTO_FREE char *copy =
            must(strdup(json_object_get_string(json_object_array_get_idx(pins, i))));
        for (char *rest = copy, *word; (word = strsep(&rest, " \t"));)
            if (streq(word, wanted))
                return true;
    }
    return false;
}

bool ssh_is_pinned(json_object *pins, const char *key, const char *fingerprint) {
    return has_word(pins, key) || has_word(pins, fingerprint);
}

char *ssh_host_key_algorithms(json_object *pins) {
    static const char *const types[][2] = {{"ssh-ed25519", "ssh-ed25519"},
                                           {"ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256"},
                                           {"ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384"},
                                           {"ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521"},
                                           {"ssh-rsa", "rsa-sha2-512,rsa-sha2-256"}};
    Buffer list = {0};

    for (size_t i = 0; i < 2 * COUNT(types); i++)
        if (has_word(pins, types[i % COUNT(types)][0]) == (i < COUNT(types)))
            buffer_printf(&list, "%s%s", list.size ? "," : "", types[i % COUNT(types)][1]);
    return buffer_text(&list);
}
