# What the four programs share. Only bulkhead-host links libcurl.
host = declare_dependency(
  link_with: static_library(
    'host',
    'base/accounts.c', 'base/cgroup.c', 'base/installation.c', 'base/paths.c', 'base/process.c',
    'engines/choice.c', 'engines/kvm_probe.c', 'engines/store.c', 'setup/database.c',
    'setup/database_files.c', 'setup/image.c', 'setup/loop_device.c', 'setup/up_config.c',
    'setup/runtime.c', 'setup/service_config.c', 'setup/services.c', 'setup/shutdown.c',
    'setup/storage.c', 'setup/tpm.c',
    dependencies: [cli_base, database_url, egress]),
  dependencies: [cli_base, database_url, egress],
)

executable(
  'bulkhead-host', 'main.c', 'url_check.c',
  'backup/backup.c', 'backup/held.c', 'backup/packer.c', 'backup/postgres.c', 'backup/restore.c',
  'backup/revocations.c', 'backup/stream.c', 'backup/subvolumes.c', 'backup/unpacker.c',
  'commands/credd.c', 'commands/database_upgrade.c', 'commands/engine_release.c',
  'commands/engines.c', 'commands/env.c', 'commands/nodes.c', 'commands/status.c',
  'commands/templates.c', 'commands/tenants.c', 'commands/up_down.c',
  'doctor/doctor.c', 'doctor/isolation.c', 'doctor/kvm.c', 'doctor/requirements.c',
  'privileges/check.c', 'privileges/declared.c', 'privileges/filter.c', 'privileges/observed.c',
  'privileges/processes.c', 'privileges/report.c',
  'selftest/bench.c',
  'selftest/checks.c', 'selftest/command.c', 'selftest/selftest.c', 'selftest/server.c',
  dependencies: [cli_client, host, libbtrfsutil], install: true, install_dir: libexec)

executable('bulkhead-setup', 'setup/main.c', dependencies: host, install: true, install_dir: libexec)

executable('bulkhead-supervisor', 'supervisor/child.c', 'supervisor/log_file.c', 'supervisor/main.c',
           dependencies: host, install: true, install_dir: libexec)

executable('bulkhead-pod', 'pod/keep.c', 'pod/main.c', 'pod/prepare.c', 'pod/serve.c',
           dependencies: host, install: true, install_dir: libexec)

# apt reads no other directory, whatever the prefix.
install_data('apt.conf', rename: '02bulkhead-postgresql', install_dir: '/etc/apt/apt.conf.d')
