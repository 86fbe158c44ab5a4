/* bulkhead-setup(8): the steps that `bulkhead up` and the systemd units have in common. */
#include <getopt.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "cli/base/terminal.h"
#include "host/engines/store.h"
#include "host/setup/setup.h"

typedef struct Verb {
    const char *name;
    int (*run)(const Installation *installation, const Settings *settings, Error *error);
    bool reads_settings; /* a broken file must not keep the others from working */
    const char *summary;
} Verb;

static const Verb verbs[] = {
    {"configure", setup_configure, true, "give each service its copy of the settings"},
    {"engines", setup_engines, true,
     "keep a copy of Firecracker, and choose new sandboxes' version"},
    {"suspend", setup_suspend, false, "suspend every sandbox, if bulkhead.target has stopped"},
    {"halt", setup_halt, false, "kill every VM"},
    {"storage", setup_storage, true, "make the state directory, and mount btrfs in it if need be"},
    {"seal", setup_seal, true, "seal a new installation's master key to the TPM, if there is one"},
    {"release", setup_release, false, "unmount what storage mounted"},
    {"database", setup_database, true,
     "make the private PostgreSQL cluster if need be, and run it"},
    {"template", setup_template, false, "load the base template into api, and make root's key"},
};

typedef struct Paths {
    const char *config;
    const char *state_dir;
    const char *runtime_dir;
} Paths;

static _Noreturn void usage(int status) {
    FILE *out = status == EXIT_SUCCESS ? stdout : stderr;

    fputs("usage: bulkhead-setup VERB [--config FILE] [--state-dir DIR] [--runtime-dir DIR]\n\n",
          out);
    for (size_t i = 0; i < COUNT(verbs); i++)
        fprintf(out, "  %-11s%s\n", verbs[i].name, verbs[i].summary);
    exit(status);
}

static const Verb *parse_arguments(int argc, char **argv, Paths *paths) {
    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"state-dir", required_argument, NULL, 's'},
        {"runtime-dir", required_argument, NULL, 'r'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "h", options, NULL)) >= 0;) {
        if (option == 'c')
            paths->config = optarg;
        else if (option == 's')
            paths->state_dir = optarg;
        else if (option == 'r')
            paths->runtime_dir = optarg;
        else
            usage(option == 'h' ? EXIT_SUCCESS : 2);
    }
    for (size_t i = 0; optind == argc - 1 && i < COUNT(verbs); i++)
        if (streq(verbs[i].name, argv[optind]))
            return &verbs[i];
    usage(2);
}

static int run(const Verb *verb, const Paths *paths, Error *error) {
    Installation installation;
    Settings settings;

    int r = installation_find(paths->state_dir, &installation, error);
    if (r < 0)
        return r;
    if (paths->runtime_dir)
        TEXT_COPY(installation.runtime_dir, paths->runtime_dir);

    AUTO_FREE char *config = installation_config(&installation);
    settings_init(&settings);
    if (verb->reads_settings)
        r = settings_load(&settings, paths->config ? paths->config : config, error);
    return r < 0 ? r : verb->run(&installation, &settings, error);
}

int main(int argc, char **argv) {
    Paths paths = {0};
    Error error;

    terminal_init();
    umask(0022);
    const Verb *verb = parse_arguments(argc, argv, &paths);
    if (run(verb, &paths, &error) < 0) {
        say("%s", error.message);
        sd_notifyf(0, "STATUS=%s", error.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
