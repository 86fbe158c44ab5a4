executable('bulkhead-volumed', 'contents.c', 'main.c', 'orders.c', 'replicas.c', 'store.c',
           dependencies: [common, libbtrfsutil, dependency('nettle')], install: true, install_dir: libexec)
