# The command line, the terminal and the local installation. host/ uses them too.
cli_base = declare_dependency(
  link_with: static_library(
    'cli_base',
    'base/address.c', 'base/admin.c', 'base/arguments.c', 'base/env_file.c', 'base/host_commands.c',
    'base/installation.c', 'base/option_values.c', 'base/output.c', 'base/terminal.c',
    dependencies: common),
  dependencies: common,
)

# The HTTP API's client, which `bulkhead selftest` and `bulkhead env` in host/ use too.
cli_client = declare_dependency(
  link_with: static_library(
    'cli_client',
    'client/api.c', 'client/endpoint.c', 'client/events.c', 'client/exports.c', 'client/follow.c',
    'client/root_key.c', 'client/secrets.c',
    dependencies: [cli_base, hpke, libcurl]),
  dependencies: [cli_base, hpke, libcurl],
)

mcp_tools = custom_target(input: 'mcp/tools.json', output: 'mcp_tools.c',
                          command: [embed, 'mcp_tools', '@INPUT@'])
known_services = custom_target(input: 'commands/services.json', output: 'known_services.c',
                               command: [embed, 'known_services', '@INPUT@'])

executable(
  'bulkhead', 'main.c',
  'commands/audit.c', 'commands/bindings.c', 'commands/keys.c', 'commands/lifecycle.c', 'commands/policy.c',
  'commands/projects.c', 'commands/sandboxes.c', 'commands/secret_options.c', 'commands/secrets.c', 'commands/snapshots.c',
  'commands/storage.c', known_services,
  'copy/confine.c', 'copy/contents.c', 'copy/copy.c', 'copy/download.c', 'copy/git.c',
  'copy/links.c', 'copy/upload.c',
  'exec/escape.c', 'exec/execute.c', 'exec/forward.c', 'exec/input.c', 'exec/operands.c',
  'exec/processes.c', 'exec/raw_mode.c', 'exec/session.c', 'exec/signals.c',
  'templates/build.c', 'templates/catalogue.c', 'templates/context.c', 'templates/ignore.c',
  'templates/prune.c',
  'mcp/commands.c', 'mcp/owned.c', 'mcp/server.c', 'mcp/tools.c', mcp_tools,
  dependencies: [cli_client, egress], install: true)

install_data('completions/bulkhead.bash', rename: 'bulkhead',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completions/_bulkhead', install_dir: get_option('zshdir'))
