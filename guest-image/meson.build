install_data('bulkhead-image', install_dir: libexec, install_mode: 'rwxr-xr-x')

# It runs in any root file system, so it is static, which the sanitizers cannot be.
if get_option('b_sanitize') == 'none'
  executable(
    'bulkhead-agent',
    'agent/accounts.c', 'agent/archives.c', 'agent/boot.c', 'agent/command.c', 'agent/connections.c', 'agent/devices.c',
    'agent/drives.c', 'agent/files.c', 'agent/freezer.c', 'agent/identity.c', 'agent/jobs.c',
    'agent/layout.c', 'agent/login.c', 'agent/main.c', 'agent/metadata.c', 'agent/mounts.c',
    'agent/network.c', 'agent/output.c', 'agent/port.c', 'agent/processes.c', 'agent/reclaim.c',
    'agent/session.c', 'agent/sftp.c',
    'agent/spawn.c', 'agent/transfer.c', 'agent/tree.c', 'agent/trust.c', 'agent/usage.c',
    'agent/samples.c', 'agent/watch.c', 'agent/watcher.c',
    'agent/worker.c', '../libipc/text.c', '../services/common/buffer.c',
    '../services/common/frame.c', '../services/common/http.c', '../services/common/string_list.c',
    '../services/common/tree_archive.c', '../services/common/tree_walk.c',
    # The linker drops all of libarchive but tar, and with it the need for other libraries.
    dependencies: [llhttp_for_agent, cc.find_library('archive', static: true)],
    include_directories: root, link_args: ['-static-pie', '-Wl,--gc-sections'],
    pie: false, c_args: '-fPIE',
    install: true, install_dir: libexec)
endif
