# The unit tests link these too.
block_map = declare_dependency(sources: files('block_map.c'))
mover_formats = declare_dependency(
  link_with: static_library('mover_formats', 'mover/archive.c', 'mover/delta.c',
                            'mover/manifest.c', dependencies: [cipher, libzstd]),
  dependencies: [cipher, libzstd])

executable('bulkhead-volumed', 'contents.c', 'extents.c', 'main.c', 'meter.c', 'movers.c', 'orders.c',
           'replicas.c', 'store.c', 'survey.c', 'verified.c',
           'mover/fetch.c', 'mover/main.c', 'mover/ship.c', 'mover/store.c', 'mover/transfer.c',
           dependencies: [block_map, egress, libbtrfsutil, mover_formats], install: true,
           install_dir: libexec)
