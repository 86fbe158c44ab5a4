install_data('bulkhead-image', install_dir: libexec, install_mode: 'rwxr-xr-x')

# It runs in any root file system, so it is static, which the sanitizers cannot be.
if get_option('b_sanitize') == 'none'
  executable(
    'bulkhead-agent',
    'agent/boot.c', 'agent/identity.c', 'agent/main.c', 'agent/network.c', 'agent/session.c',
    'agent/spawn.c', 'agent/trust.c', '../libipc/text.c', '../services/common/buffer.c',
    '../services/common/frame.c', '../services/common/string_list.c',
    include_directories: root, link_args: '-static-pie', pie: false, c_args: '-fPIE',
    install: true, install_dir: libexec)
endif
