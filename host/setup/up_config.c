/* From what `bulkhead up` was asked for to the settings that the daemons get. */
#include "host/setup/up_config.h"

#include "cli/base/address.h"
#include "host/base/cgroup.h"
#include "host/base/paths.h"
#include "host/engines/store.h"
#include "host/setup/runtime.h"
#include "host/setup/services.h"
#include "host/setup/setup.h"
#include "services/common/cluster.h"
#include "services/common/database_url.h"
#include "services/common/files.h"
#include "services/common/storage.h"

#define RUNTIME_OPTIONS "options"
#define RUNTIME_FINGERPRINT "fingerprint"

static json_object *choose_options(const Installation *installation, const char *config,
                                   const Strings *assignments) {
    AUTO_FREE char *earlier = runtime_read(installation, RUNTIME_OPTIONS);
    AUTO_FREE char *file = config ? path_resolve(config) : NULL;
    json_object *options = NULL;

    if (!config && assignments->count == 0 && earlier && (options = json_tokener_parse(earlier)))
        return options;

    json_object *set = json_array();
    for (size_t i = 0; i < assignments->count; i++)
        json_object_array_add(set, json_str(assignments->items[i]));
    return JSON_PACK({"config", json_str(file)}, {"set", set});
}

/* The supervisor has another working directory. */
static void make_path_absolute(char setting[static SETTING_TEXT_MAX]) {
    AUTO_FREE char *path = *setting && *setting != '/' ? path_resolve(setting) : NULL;

    if (path)
        text_copy(setting, SETTING_TEXT_MAX, path);
}

static int read_settings(UpConfig *up, const Installation *installation, Error *error) {
    AUTO_FREE char *usual = installation_config(installation);
    const char *named = json_string(up->options, "config");
    json_object *set = json_member(up->options, "set");

    if (*named && !path_exists(named))
        return ERROR_ERRNO(error, negative_errno(), "cannot read %s", named);

    int r = settings_load(&up->settings, *named ? named : usual, error);
    for (size_t i = 0; r >= 0 && i < json_object_array_length(set); i++)
        r = settings_assign(&up->settings,
                            json_object_get_string(json_object_array_get_idx(set, i)), error);
    make_path_absolute(up->settings.egress_ca_file);
    make_path_absolute(up->settings.egress_policy_file);
    make_path_absolute(up->settings.egress_proxy_credentials_file);
    make_path_absolute(up->settings.oidc_client_secret_file);
    make_path_absolute(up->settings.s3_ca_file);
    if (r >= 0)
        r = cluster_settings_check(&up->settings, error);
    if (r >= 0)
        r = egress_settings_check(&up->settings, error);
    return r >= 0 && *up->settings.api_listen ? address_check(up->settings.api_listen, error) : r;
}

static void describe_file(const char *path, Buffer *out) {
    struct stat status;

    if (stat(path, &status) == 0)
        buffer_printf(out, "\n%s %ld %ld.%09ld", path, status.st_size, status.st_mtim.tv_sec,
                      status.st_mtim.tv_nsec);
}

static int describe_program(const char *name, void *userdata) {
    AUTO_FREE char *path = program_path(name);

    describe_file(path, userdata);
    return 0;
}

int up_config_load(UpConfig *up, const Installation *installation, const char *config,
                   const Strings *assignments, Error *error) {
    AUTO_FREE char *programs = program_path("");
    AUTO_BUFFER Buffer fingerprint = {0};
    AUTO_JSON json_object *database = NULL;

    up->options = choose_options(installation, config, assignments);
    int r = read_settings(up, installation, error);
    if (r < 0 || (r = database_url_parse(up->settings.database_url, &database, error)) < 0)
        return r;

    settings_format(&up->settings, &fingerprint);
    for (const char *const *keyword = database_file_keywords; *keyword; keyword++)
        if (database_file(database, *keyword))
            describe_file(database_file(database, *keyword), &fingerprint);
    AUTO_FREE char *firecracker = program_find(up->settings.vm_firecracker);
    AUTO_FREE char *engines = state_path(installation, ENGINES_DIRECTORY "/" ENGINE_CURRENT);
    describe_file(firecracker ? firecracker : engines, &fingerprint);
    describe_file(up->settings.egress_ca_file, &fingerprint);
    describe_file(up->settings.egress_policy_file, &fingerprint);
    describe_file(up->settings.egress_proxy_credentials_file, &fingerprint);
    describe_file(up->settings.oidc_client_secret_file, &fingerprint);
    describe_file(up->settings.s3_ca_file, &fingerprint);
    r = directory_each(AT_FDCWD, programs, describe_program, &fingerprint);
    if (r < 0)
        return ERROR_ERRNO(error, r, "Bulkhead is not fully installed: cannot read %s", programs);
    up->fingerprint = must(strdup(buffer_text(&fingerprint)));
    return 0;
}

/* The daemons have neither the caller's PATH nor the caller's working directory. */
static void resolve_program(char setting[static SETTING_TEXT_MAX]) {
    AUTO_FREE char *path = program_find(setting);

    if (path)
        text_copy(setting, SETTING_TEXT_MAX, path);
}

static int resolve_engine(UpConfig *up, const Installation *installation, Error *error) {
    AUTO_FREE char *image = NULL;
    Settings earlier;

    int r = image_build(&image, error);
    if (r < 0)
        return r;

    AUTO_FREE char *kernel = text_format("%s/" FILE_KERNEL, image);
    r = engine_choose(installation, &up->settings, kernel, &up->engine, error);
    if (r < 0)
        return r;
    /* Members of pools are VMs too, but nobody's. */
    AUTO_JSON json_object *api = installation_status(installation, "api");
    if (runtime_count_vms(installation) > 0 && (!api || json_integer(api, "sandboxes") > 0) &&
        settings_in_effect(installation, &earlier, error) >= 0 &&
        !streq(earlier.vm_engine, up->engine.name))
        return ERROR_SET(error, ERR_CONFLICT,
                         "sandboxes are running on %s, so the engine cannot change to %s; delete "
                         "them, or add --set vm.engine=%s",
                         earlier.vm_engine, up->engine.name, earlier.vm_engine);

    TEXT_COPY(up->settings.vm_engine, up->engine.name);
    if (firecracker_is_named(&up->settings))
        resolve_program(up->settings.vm_firecracker);
    resolve_program(up->settings.vm_qemu);
    return setup_engines(installation, &up->settings, error);
}

static int resolve_cgroup(UpConfig *up, const Installation *installation, Error *error) {
    Settings *settings = &up->settings;
    AUTO_FREE char *path = NULL;

    if (*settings->vm_cgroup)
        return 0;
    if (cgroup_create(installation, &path, error) >= 0) {
        TEXT_COPY(settings->vm_cgroup, path);
        return 0;
    }
    if (settings_waives(settings, "cgroups"))
        return 0;
    if (!streq(up->engine.name, ENGINE_EMULATION))
        return ERROR_SET(error, ERR_INTERNAL,
                         "%s; name such a cgroup in vm.cgroup, or run sandboxes without limits on "
                         "CPU, memory and processes with --set confinement.waive=cgroups",
                         error->message);

    /* Emulation promises no isolation, so there is none to lose. */
    AUTO_FREE char *waived = text_format("cgroups%s%s", *settings->confinement_waive ? ", " : "",
                                         settings->confinement_waive);
    TEXT_COPY(settings->confinement_waive, waived);
    TEXT_COPY(up->cgroup_error, error->message);
    return 0;
}

int up_config_resolve(UpConfig *up, const Installation *installation, Error *error) {
    int r = resolve_engine(up, installation, error);
    return r < 0 ? r : resolve_cgroup(up, installation, error);
}

int up_config_listen(UpConfig *up, const Installation *installation, Error *error) {
    AUTO_FREE char *actual = NULL;
    const char *asked =
        *up->settings.api_listen ? up->settings.api_listen : up->settings.cluster_address;
    const char *port = strrchr(asked, ':');
    Settings earlier;
    int fd = -EBADF;

    /* Where the port is ours to choose, a restart keeps the one that clients know. */
    bool free_choice = !port || streq(asked, ANY_LOOPBACK_PORT);
    if (free_choice && settings_in_effect(installation, &earlier, error) >= 0 &&
        after_prefix(earlier.api_listen, "127.0.0.1:"))
        fd = address_listen(earlier.api_listen, &actual, error);
    if (fd < 0)
        fd = address_listen(port ? asked : DEFAULT_ADDRESS, &actual, error);
    if (fd < 0 && !port)
        fd = address_listen(ANY_LOOPBACK_PORT, &actual, error);
    if (fd >= 0)
        TEXT_COPY(up->settings.api_listen, actual);
    return fd;
}

int up_config_write(const UpConfig *up, const Installation *installation, Error *error) {
    AUTO_BUFFER Buffer text = {0};

    settings_format(&up->settings, &text);
    int r = runtime_write(installation, RUNTIME_CONFIG, buffer_text(&text), 0600, error);
    return r < 0 ? r : runtime_write(installation, RUNTIME_ENGINE, up->engine.reason, 0644, error);
}

int up_config_commit(const UpConfig *up, const Installation *installation, Error *error) {
    int r = runtime_write(installation, RUNTIME_OPTIONS, json_text(up->options), 0600, error);
    return r < 0 ? r
                 : runtime_write(installation, RUNTIME_FINGERPRINT, up->fingerprint, 0600, error);
}

bool up_config_is_committed(const UpConfig *up, const Installation *installation) {
    AUTO_FREE char *committed = runtime_read(installation, RUNTIME_FINGERPRINT);
    return committed && streq(committed, up->fingerprint);
}

void up_config_invalidate(const Installation *installation) {
    AUTO_FREE char *path = runtime_path(installation, RUNTIME_FINGERPRINT);
    unlink(path);
}

void up_config_done(UpConfig *up) {
    json_object_put(up->options);
    free(up->fingerprint);
}
