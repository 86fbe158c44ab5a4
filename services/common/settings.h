/* bulkhead.conf(5). */
#pragma once

#include "services/common/buffer.h"

#define DEFAULT_CONFIG "/etc/bulkhead/bulkhead.conf"
#define DEFAULT_STATE_DIR "/var/lib/bulkhead"
#define DEFAULT_RUNTIME_DIR "/run/bulkhead"

#define SETTING_TEXT_MAX 512

/* What a sandbox may ask for. */
#define CPUS_MAX 32
#define MEMORY_MIB_MIN 128
#define MEMORY_MIB_MAX 262144
#define DISK_MIB_MIN 2048
#define DISK_MIB_MAX 1048576
#define TIMEOUT_MS_MAX (INT64_C(365) * 24 * 3600 * 1000)

#define POOL_SIZE_MAX 1000

typedef struct Settings {
    char api_listen[SETTING_TEXT_MAX];
    char api_names[SETTING_TEXT_MAX];
    char api_plain_http[SETTING_TEXT_MAX];
    uint64_t audit_days;
    char audit_journal[SETTING_TEXT_MAX];
    uint64_t audit_records;
    char cluster_address[SETTING_TEXT_MAX];
    uint64_t cluster_lease;
    char cluster_node[SETTING_TEXT_MAX];
    char confinement_waive[SETTING_TEXT_MAX];
    char database_url[SETTING_TEXT_MAX];
    char egress_ca_file[SETTING_TEXT_MAX];
    uint64_t egress_connection_rate;
    char egress_internal[SETTING_TEXT_MAX];
    char egress_policy_file[SETTING_TEXT_MAX];
    char egress_proxy[SETTING_TEXT_MAX];
    char egress_proxy_credentials_file[SETTING_TEXT_MAX];
    char egress_proxy_target[SETTING_TEXT_MAX];
    char egress_resolver[SETTING_TEXT_MAX];
    uint64_t limits_cpu_overcommit;
    uint64_t limits_disk_overcommit;
    uint64_t limits_memory;
    uint64_t limits_memory_overcommit;
    uint64_t limits_queue;
    uint64_t limits_queue_timeout;
    uint64_t limits_sandboxes;
    uint64_t limits_snapshots;
    char log_level[SETTING_TEXT_MAX];
    char oidc_client_id[SETTING_TEXT_MAX];
    char oidc_client_secret_file[SETTING_TEXT_MAX];
    char oidc_groups_claim[SETTING_TEXT_MAX];
    char oidc_issuer[SETTING_TEXT_MAX];
    char oidc_name_claim[SETTING_TEXT_MAX];
    char oidc_organisation[SETTING_TEXT_MAX];
    uint64_t oidc_renew_within;
    char oidc_scopes[SETTING_TEXT_MAX];
    uint64_t oidc_session;
    uint64_t pool_base;
    char s3_ca_file[SETTING_TEXT_MAX];
    uint64_t s3_keep_deleted;
    char s3_region[SETTING_TEXT_MAX];
    char s3_role[SETTING_TEXT_MAX];
    char s3_sts_url[SETTING_TEXT_MAX];
    char s3_url[SETTING_TEXT_MAX];
    uint64_t sandbox_cpus;
    uint64_t sandbox_disk;
    uint64_t sandbox_idle_timeout;
    uint64_t sandbox_memory;
    char sandbox_unusable_memory[SETTING_TEXT_MAX];
    char secrets_issuer[SETTING_TEXT_MAX];
    char secrets_plain_values[SETTING_TEXT_MAX];
    uint64_t secrets_sandbox_rate;
    char secrets_tpm[SETTING_TEXT_MAX];
    uint64_t storage_reserve;
    uint64_t storage_share;
    uint64_t storage_size;
    uint64_t templates_cache_days;
    uint64_t templates_ready_timeout;
    char templates_registry[SETTING_TEXT_MAX];
    uint64_t templates_start_wait;
    char vm_cgroup[SETTING_TEXT_MAX];
    uint64_t vm_disk_iops;
    uint64_t vm_disk_rate;
    char vm_engine[SETTING_TEXT_MAX];
    char vm_firecracker[SETTING_TEXT_MAX];
    uint64_t vm_network_rate;
    char vm_qemu[SETTING_TEXT_MAX];
    uint64_t vm_uid_base;
} Settings;

void settings_init(Settings *settings);

/* Applies one "KEY=VALUE". */
int settings_assign(Settings *settings, const char *assignment, Error *error);
/* Applies a file's text. Errors name the file and the line. */
int settings_parse(Settings *settings, const char *file, const char *text, size_t size,
                   Error *error);
/* The defaults and then the file, which may be absent. */
int settings_load(Settings *settings, const char *file, Error *error);

/* Copies the settings that a running daemon can change. */
void settings_reload(Settings *settings, const Settings *fresh);
/* Writes all the settings as a file that parses back to the same. */
void settings_format(const Settings *settings, Buffer *out);

bool settings_waives(const Settings *settings, const char *part);
