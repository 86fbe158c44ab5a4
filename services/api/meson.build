embed = [find_program('embed.py'), '@OUTPUT@']
embedded = [
  # A released migration never changes; a later one amends it.
  custom_target(input: [
    'migrations/0001_sandboxes.sql',
    'migrations/0002_labels_and_quotas.sql',
    'migrations/0003_egress_and_secrets.sql',
  ], output: 'migrations.c',
                command: [embed, 'migrations', '@INPUT@']),
  custom_target(input: 'openapi.json', output: 'openapi.c', command: [embed, 'openapi', '@INPUT@']),
]

# The decisions that need no I/O, which the unit tests link too.
api_decisions = declare_dependency(
  link_with: static_library('api_decisions', 'capacity.c', 'state.c', dependencies: common))

executable(
  'bulkhead-api',
  'agent.c', 'bases.c', 'commands.c', 'daemons.c', 'database.c', 'environment.c', 'garbage.c',
  'keys.c', 'lifecycle.c', 'machine.c', 'main.c', 'migrate.c', 'routes.c', 'sandbox.c',
  'sandbox_routes.c', 'server.c', 'templates.c', 'tls_identity.c', 'transport.c',
  'idempotency.c', 'labels.c', 'listing.c', 'quota.c',
  'admin_routes.c', 'attachments.c', 'audit.c', 'egress.c', 'egress_routes.c', 'projects.c',
  'secret_routes.c', 'suggestions.c',
  embedded, wiping_heap,
  dependencies: [api_decisions, egress, libpq], install: true, install_dir: libexec)
