executable('bulkhead-volumed', 'contents.c', 'main.c', 'orders.c', 'store.c',
           dependencies: [common, libbtrfsutil, dependency('nettle')], install: true, install_dir: libexec)
