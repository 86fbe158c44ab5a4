console_files = custom_target(
  output: 'console_files.c', depfile: 'console_files.d',
  command: [find_program('bundle.py'), get_option('console_packages'), '@OUTPUT@', '@DEPFILE@'])
