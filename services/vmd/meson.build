executable('bulkhead-vmd', 'brake.c', 'failures.c', 'lease.c', 'main.c', 'monitor.c', 'vm.c',
           'engines/engine.c', 'engines/firecracker.c', 'engines/qemu.c',
           'launcher/cgroup.c', 'launcher/digests.c',
           'launcher/jail.c', 'launcher/launcher.c', 'launcher/watchdog.c',
           dependencies: [common, llhttp], install: true, install_dir: libexec)
shared_module('qemu-preload', 'qemu_preload.c', '../common/blocks.c', name_prefix: '',
              include_directories: root, gnu_symbol_visibility: 'hidden',
              install: true, install_dir: libexec)
