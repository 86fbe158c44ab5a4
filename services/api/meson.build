embed = [find_program('embed.py'), '@OUTPUT@']
embedded = [
  # A released migration never changes; a later one amends it.
  custom_target(input: [
    'migrations/0001_sandboxes.sql',
    'migrations/0002_labels_and_quotas.sql',
    'migrations/0003_egress_and_secrets.sql',
    'migrations/0004_lifecycle.sql',
    'migrations/0005_e2b.sql',
  ], output: 'migrations.c',
                command: [embed, 'migrations', '@INPUT@']),
  custom_target(input: 'openapi.json', output: 'openapi.c', command: [embed, 'openapi', '@INPUT@']),
]

# The decisions that need no I/O, which the unit tests link too.
api_decisions = declare_dependency(
  link_with: static_library('api_decisions', 'capacity.c', 'e2b/multipart.c',
                            'lifecycle/activity.c',
                            'lifecycle/archive.c', 'lifecycle/state.c',
                            dependencies: [common, nettle]),
  dependencies: nettle)

executable(
  'bulkhead-api',
  'admin_routes.c', 'agent.c', 'attachments.c', 'audit.c', 'bases.c', 'command_routes.c',
  'commands.c', 'daemons.c', 'database.c', 'egress.c', 'egress_routes.c', 'entries.c',
  'environment.c', 'file_job.c', 'file_routes.c', 'garbage.c', 'idempotency.c', 'keys.c', 'labels.c',
  'listing.c', 'machine.c', 'main.c', 'metrics.c', 'migrate.c', 'ports.c',
  'projects.c', 'proxy.c', 'quota.c', 'request.c', 'response.c', 'routes.c', 'sandbox.c',
  'sandbox_routes.c', 'secret_routes.c', 'server.c', 'suggestions.c', 'templates.c',
  'tls_identity.c', 'transport.c', 'visit.c',
  'e2b/connect.c', 'e2b/defaults.c', 'e2b/filesystem.c', 'e2b/network.c', 'e2b/processes.c',
  'e2b/reports.c', 'e2b/router.c', 'e2b/rules.c', 'e2b/sandboxes.c', 'e2b/secrets.c',
  'e2b/snapshots.c', 'e2b/tokens.c', 'e2b/transfers.c', 'e2b/watchers.c',
  'lifecycle/admission.c', 'lifecycle/capture.c', 'lifecycle/creation.c', 'lifecycle/events.c',
  'lifecycle/lifecycle.c', 'lifecycle/pools.c', 'lifecycle/reconcile.c', 'lifecycle/routes.c',
  'lifecycle/settle.c', 'lifecycle/snapshots.c', 'lifecycle/timers.c', 'lifecycle/transfer.c',
  embedded, wiping_heap,
  dependencies: [api_decisions, libpq, relay, zlib], install: true, install_dir: libexec)
