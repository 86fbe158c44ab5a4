common = declare_dependency(
  link_with: static_library(
    'common', 'base64.c', 'buffer.c', 'daemon.c', 'files.c', 'frame.c', 'http.c', 'id.c', 'job.c', 'log.c',
    'quantity.c', 'record.c', 'settings.c', 'string_list.c', 'task.c',
    dependencies: [libpolicy, llhttp, threads]),
  dependencies: [libpolicy, llhttp, threads],
)
