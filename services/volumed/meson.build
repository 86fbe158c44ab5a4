executable('bulkhead-volumed', 'main.c', 'orders.c', 'store.c',
           dependencies: [common, libbtrfsutil], install: true, install_dir: libexec)
