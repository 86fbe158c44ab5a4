/* Asks before a project file gets secrets, or more than a list of hosts. */
#include "cli/work/trust.h"

#include "cli/base/terminal.h"
#include "cli/base/user_files.h"
#include "services/common/egress/policy_file.h"

/* A wildcard or a network can stand for most of the internet. */
static bool is_wide(const char *text) {
    AUTO_RULE Rule rule = {0};

    return rule_parse(text, &rule, &(Error){0}) < 0 || rule.wildcard || !rule.name;
}

static void list_requests(const Arguments *options, Strings *lines) {
    const Strings *all = options->all;

    if (options->values[OPTION_INTERNET])
        STRINGS_ADD(lines, "the whole internet");
    for (size_t i = 0; i < all[OPTION_SECRET].count; i++)
        strings_add(lines, text_format("the secret %s", all[OPTION_SECRET].items[i]));
    for (size_t i = 0; i < all[OPTION_ALLOW].count; i++)
        if (is_wide(all[OPTION_ALLOW].items[i]))
            strings_add(lines, text_format("all of %s", all[OPTION_ALLOW].items[i]));
    for (size_t i = 0; i < all[OPTION_PROFILE].count; i++)
        if (!profile_built_in(all[OPTION_PROFILE].items[i]))
            strings_add(lines,
                        text_format("the operator's profile %s", all[OPTION_PROFILE].items[i]));
}

static char *marker_of(const ProjectFile *file) {
    AUTO_FREE char *real = realpath(file->path, NULL);
    AUTO_FREE char *both = text_format("%s %s", file->digest, real ? real : file->path);
    char digest[DIGEST_TEXT_SIZE];

    digest_text(both, digest);
    return text_format("trusted/%s", digest);
}

int trust_check(const ProjectFile *file, const Arguments *arguments, Error *error) {
    AUTO_STRINGS Strings requests = {0};

    list_requests(&file->options, &requests);
    if (requests.count == 0 || arguments->values[OPTION_TRUST])
        return 0;
    AUTO_FREE char *marker = marker_of(file);
    AUTO_FREE char *path = user_file_path(marker);
    if (path && access(path, F_OK) == 0)
        return 0;

    say("%s asks for:", file->path);
    for (size_t i = 0; i < requests.count; i++)
        say("  %s", requests.items[i]);
    if (!terminal_can_ask())
        return ERROR_SET(error, ERR_PERMISSION_DENIED,
                         "there is no terminal to ask at; read the file, and add --trust");
    if (terminal_ask("The repository's code can use all of that. Allow it? [y/N] ") != 'y')
        return ERROR_SET(error, ERR_PERMISSION_DENIED, "nothing was made");
    return user_file_write(marker, "1\n", error);
}
