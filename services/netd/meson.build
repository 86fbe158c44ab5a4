executable('bulkhead-netd', 'main.c', 'namespace.c', 'netlink.c', 'rules.c', 'taps.c',
           dependencies: [common, libmnl, libnftnl], install: true, install_dir: libexec)
