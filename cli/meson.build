# The command line, the terminal and the local installation. host/ uses them too.
cli_base = declare_dependency(
  link_with: static_library(
    'cli_base',
    'base/address.c', 'base/admin.c', 'base/arguments.c', 'base/env_file.c', 'base/host_commands.c',
    'base/human.c', 'base/installation.c', 'base/option_values.c', 'base/output.c',
    'base/spelling.c', 'base/terminal.c', 'base/user_files.c',
    dependencies: common),
  dependencies: common,
)

# The HTTP API's client, which `bulkhead selftest` and `bulkhead env` in host/ use too.
cli_client = declare_dependency(
  link_with: static_library(
    'cli_client',
    'client/api.c', 'client/endpoint.c', 'client/events.c', 'client/exports.c', 'client/follow.c',
    'client/names.c', 'client/projects.c', 'client/root_key.c', 'client/secrets.c',
    dependencies: [cli_base, hpke, libcurl]),
  dependencies: [cli_base, hpke, libcurl],
)

mcp_tools = custom_target(input: 'mcp/tools.json', output: 'mcp_tools.c',
                          command: [embed, 'mcp_tools', '@INPUT@'])
known_services = custom_target(input: 'commands/services.json', output: 'known_services.c',
                               command: [embed, 'known_services', '@INPUT@'])

ecosystems = custom_target(input: 'work/ecosystems.json', output: 'ecosystems.c',
                           command: [embed, 'ecosystems', '@INPUT@'])
work_scripts = custom_target(
  input: ['work/scripts/checkout.sh', 'work/scripts/collect.sh', 'work/scripts/lfs.sh',
          'work/scripts/merge.sh', 'work/scripts/state.sh'],
  output: 'work_scripts.c', command: [embed, 'work_scripts', '--named', '@INPUT@'])

# All but main(), for the unit tests too.
cli_commands = declare_dependency(
  link_with: static_library(
    'cli_commands',
    'commands/approvals.c', 'commands/callback.c', 'commands/login.c', 'commands/sharing.c', 'commands/users.c',
    'commands/audit.c', 'commands/bindings.c', 'commands/changes.c',
    'commands/contexts.c', 'commands/keys.c',
    'commands/evidence.c', 'commands/evidence_check.c', 'commands/saving.c',
    'commands/lifecycle.c', 'commands/policy.c', 'commands/projects.c', 'commands/sandboxes.c',
    'commands/secret_input.c', 'sinks/sinks.c',
    'commands/secret_options.c', 'commands/secrets.c', 'commands/selection.c',
    'commands/snapshots.c', 'commands/storage.c', known_services,
    'copy/confine.c', 'copy/contents.c', 'copy/copy.c', 'copy/download.c', 'copy/git.c',
    'copy/links.c', 'copy/old_agent.c', 'copy/placing.c', 'copy/stream.c', 'copy/upload.c',
    'exec/escape.c', 'exec/execute.c', 'exec/forward.c', 'exec/input.c', 'exec/operands.c',
    'exec/processes.c', 'exec/raw_mode.c', 'exec/session.c', 'exec/signals.c', 'exec/tunnel.c',
    'ssh/channel.c', 'ssh/client.c', 'ssh/server.c',
    'templates/build.c', 'templates/catalogue.c', 'templates/context.c', 'templates/ignore.c',
    'templates/prune.c',
    'mcp/commands.c', 'mcp/owned.c', 'mcp/server.c', 'mcp/tools.c', mcp_tools,
    'work/agents.c', 'work/changes.c', 'work/guest.c', 'work/init.c', 'work/programs.c',
    'work/project.c', 'work/project_file.c', 'work/receiving.c', 'work/remotes.c',
    'work/repository.c', 'work/sending.c', 'work/setup.c', 'work/start.c', 'work/trust.c',
    ecosystems, work_scripts,
    dependencies: [archives, cli_client, egress, libssh, libyaml]),
  dependencies: [archives, cli_client, egress, libssh, libyaml],
)

executable('bulkhead', 'main.c', dependencies: cli_commands, install: true)

install_data('work/bulkhead.schema.json', install_dir: get_option('datadir') / 'bulkhead')
install_data('completions/bulkhead.bash', rename: 'bulkhead',
             install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('completions/_bulkhead', install_dir: get_option('zshdir'))
