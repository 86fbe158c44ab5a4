common = declare_dependency(
  link_with: static_library(
    'common', 'buffer.c', 'daemon.c', 'files.c', 'frame.c', 'id.c', 'job.c', 'log.c', 'quantity.c',
    'record.c', 'settings.c', 'string_list.c',
    dependencies: [libpolicy, threads]),
  dependencies: [libpolicy, threads],
)
