# What api has built in, and runs in guests.
guest_tools = []
foreach name : ['accounts', 'archives', 'changes', 'copying', 'dockerfile', 'images',
                'instructions', 'main', 'mounts', 'patterns', 'planner', 'repositories', 'running',
                'sources', 'steps', 'system', 'trees', 'volumes', 'words']
  guest_tools += files('../../guest-image/tools' / name + '.py')
endforeach
guest_recipes = []
foreach name : ['code-interpreter-v1.Dockerfile', 'interpreter/contexts.py', 'interpreter/lines.py',
                'interpreter/node_cells.cjs', 'interpreter/node_kernel.py',
                'interpreter/node_source.cjs', 'interpreter/python_kernel.py',
                'interpreter/server.py', 'interpreter/extension/result_charts.py',
                'interpreter/extension/result_formats.py', 'interpreter/extension/result_values.py',
                'desktop.Dockerfile', 'desktop.sh',
                'docker.Dockerfile', 'runc.py', 'agents.Dockerfile']
  guest_recipes += files('../../guest-image/recipes' / name)
endforeach

embedded = [
  # A released migration never changes; a later one amends it.
  custom_target(input: [
    'store/migrations/0001_sandboxes.sql',
    'store/migrations/0002_labels_and_quotas.sql',
    'store/migrations/0003_egress_and_secrets.sql',
    'store/migrations/0004_lifecycle.sql',
    'store/migrations/0005_e2b.sql',
    'store/migrations/0006_templates_and_volumes.sql',
    'store/migrations/0007_quarantine.sql',
    'store/migrations/0008_cluster.sql',
    'store/migrations/0009_tokens.sql',
    'store/migrations/0010_unfrozen.sql',
    'store/migrations/0011_held_keys.sql',
    'store/migrations/0012_egress_origin.sql',
    'store/migrations/0013_rule_literals.sql',
    'store/migrations/0014_storage.sql',
    'store/migrations/0015_root.sql',
    'store/migrations/0016_repeats.sql',
    'store/migrations/0017_record_allowances.sql',
    'store/migrations/0018_hold_requests.sql',
    'store/migrations/0019_secret_history.sql',
    'store/migrations/0020_volume_copies.sql',
    'store/migrations/0021_trash_age.sql',
    'store/migrations/0022_shipped_volumes.sql',
    'store/migrations/0023_audit_pieces.sql',
    'store/migrations/0024_running_commands.sql',
    'store/migrations/0025_host_kernel.sql',
    'store/migrations/0026_peer_orders.sql',
    'store/migrations/0027_build_versions.sql',
    'store/migrations/0028_usage_samples.sql',
    'store/migrations/0029_paused_retention.sql',
    'store/migrations/0030_minting_turns.sql',
    'store/migrations/0031_sandbox_names.sql',
    'store/migrations/0032_people.sql',
    'store/migrations/0033_approvals.sql',
    'store/migrations/0034_logins.sql',
    'store/migrations/0035_console.sql',
    'store/migrations/0036_evidence.sql',
    'store/migrations/0037_tripwires.sql',
    'store/migrations/0038_narrowing.sql',
    'store/migrations/0039_sinks.sql',
    'store/migrations/0040_inheritance.sql',
    'store/migrations/0041_evidence_project.sql',
  ], output: 'migrations.c',
                command: [embed, 'migrations', '@INPUT@']),
  custom_target(input: 'openapi.json', output: 'openapi.c', command: [embed, 'openapi', '@INPUT@']),
  custom_target(input: guest_tools, output: 'guest_tools.c',
                command: [embed, 'guest_tools', '--named', '@INPUT@']),
  custom_target(input: guest_recipes, output: 'guest_recipes.c',
                command: [embed, 'guest_recipes', '--named', '@INPUT@']),
]

api_texts = static_library('api_texts', embedded, console_files, include_directories: root)

# Each of api's kinds of process is a library, which links only what lies below it. The unit tests
# and the fuzzers link them too.
api_wire = declare_dependency(
  link_with: [api_texts, static_library(
    'api_wire',
    'wire/arguments.c', 'wire/envelope.c', 'wire/environment.c', 'wire/packet.c',
    'wire/session.c', 'wire/stream.c', 'memory/budget.c', 'memory/meter.c',
    dependencies: relay)],
  dependencies: relay)

api_front = declare_dependency(
  link_with: static_library(
    'api_front',
    'front/client.c', 'front/console.c', 'front/cors.c',
    'front/e2b_routes.c', 'front/failures.c', 'front/forward.c',
    'front/headers.c', 'front/loan.c',
    'front/main.c', 'front/native_routes.c', 'front/origins.c',
    'front/peers.c',
    'front/port_cookie.c', 'front/relay.c', 'front/routes.c', 'front/seats.c', 'front/server.c',
    'front/session_cookie.c', 'front/tickets.c', 'front/tls_identity.c', 'front/transport.c',
    dependencies: api_wire),
  dependencies: api_wire)

api_worker = declare_dependency(
  link_with: static_library(
    'api_worker',
    'worker/agent/agent.c', 'worker/agent/commands.c', 'worker/agent/files.c',
    'worker/agent/job.c', 'worker/agent/launch.c', 'worker/agent/tool.c',
    'worker/envd/connect.c', 'worker/envd/filesystem.c', 'worker/envd/multipart.c',
    'worker/envd/processes.c', 'worker/envd/transfers.c', 'worker/envd/volumes.c',
    'worker/envd/watchers.c', 'worker/main.c', 'worker/native/capture.c',
    'worker/native/commands.c', 'worker/native/files.c', 'worker/operations.c', 'worker/ports.c',
    dependencies: [api_wire, zlib]),
  dependencies: [api_wire, zlib])

api_control = declare_dependency(
  link_with: static_library(
    'api_control',
    'methods.c',
    'control/dispatch.c', 'control/fronts.c',
    'control/access/key_management.c', 'control/access/keys.c', 'control/access/links.c',
    'control/access/ownership.c', 'control/access/projects.c', 'control/access/redaction.c',
    'control/access/roles.c', 'control/access/tickets.c', 'control/access/tokens.c',
    'control/access/trust.c', 'control/access/users.c',
    'control/admin/methods.c', 'control/admin/pinning.c', 'control/admin/project_removal.c',
    'control/admin/reconcile.c', 'control/admin/root_access.c',
    'control/audit/command_texts.c', 'control/audit/egress_records.c', 'control/audit/facts.c',
    'control/audit/trail.c',
    'control/cluster/audit_copies.c', 'control/cluster/cluster.c', 'control/cluster/drain.c',
    'control/cluster/lease.c', 'control/cluster/locate.c', 'control/cluster/moves.c',
    'control/cluster/nodes.c', 'control/cluster/peers.c', 'control/cluster/placement.c',
    'control/cluster/records.c', 'control/cluster/vault.c', 'control/cluster/volume_shipping.c',
    'control/cluster/objects/fetch.c', 'control/cluster/objects/lanes.c',
    'control/cluster/objects/s3.c', 'control/cluster/objects/ship.c',
    'control/cluster/objects/upkeep.c',
    'control/common/attachments.c', 'control/common/capacity.c', 'control/common/children.c',
    'control/common/chore.c', 'control/common/counters.c', 'control/common/daemons.c',
    'control/common/host_paths.c', 'control/common/labels.c', 'control/common/mover.c',
    'control/common/node.c', 'control/common/platform.c', 'control/common/workers.c',
    'control/e2b/builds.c', 'control/e2b/defaults.c', 'control/e2b/envd.c', 'control/e2b/metrics.c',
    'control/e2b/network.c', 'control/e2b/pausing.c', 'control/e2b/reports.c',
    'control/e2b/rules.c', 'control/e2b/sandboxes.c', 'control/e2b/secrets.c',
    'control/e2b/snapshots.c', 'control/e2b/templates.c', 'control/e2b/volumes.c',
    'control/lifecycle/admission.c', 'control/lifecycle/bases.c', 'control/lifecycle/capture.c',
    'control/lifecycle/changes.c', 'control/native/changes.c',
    'control/lifecycle/creation.c', 'control/lifecycle/guard.c', 'control/lifecycle/lifecycle.c',
    'control/lifecycle/pools.c', 'control/lifecycle/quarantine.c', 'control/lifecycle/queue.c',
    'control/lifecycle/tripwires.c', 'control/sandbox/watching.c',
    'control/native/narrowing.c', 'control/sandbox/marks.c',
    'control/lifecycle/settle.c', 'control/lifecycle/snapshots.c', 'control/lifecycle/timers.c',
    'control/lifecycle/versions.c', 'control/lifecycle/volume_copies.c',
    'control/lifecycle/volumes.c', 'control/lifecycle/workshop.c',
    'control/native/approvals.c', 'control/native/audit.c', 'control/native/browser_sessions.c',
    'control/native/ceilings.c', 'control/native/hosts.c', 'control/native/overview.c',
    'control/native/egress.c', 'control/native/events.c', 'control/native/guests.c',
    'control/native/issuer.c', 'control/native/lifecycle.c', 'control/native/logins.c',
    'control/native/evidence.c', 'control/native/sink_delivery.c', 'control/native/sinks.c',
    'control/native/metrics.c', 'control/native/projects.c', 'control/native/record_feeds.c',
    'control/native/record_merge.c', 'control/native/record_search.c',
    'control/native/record_stream.c', 'control/native/sandboxes.c',
    'control/native/secrets.c', 'control/native/sharing.c', 'control/native/storage.c',
    'control/native/templates.c', 'control/native/transfer.c', 'control/native/tripwires.c',
    'control/native/users.c',
    'control/people/offboarding.c', 'control/people/owned_secrets.c', 'control/people/sessions.c',
    'control/requests/actions.c', 'control/requests/command_exits.c',
    'control/requests/credentials.c', 'control/requests/delegation.c',
    'control/requests/handover.c', 'control/requests/idempotency.c', 'control/requests/privacy.c',
    'control/requests/repeats.c', 'control/requests/request.c', 'control/requests/respond.c',
    'control/requests/revocation.c', 'control/requests/signatures.c',
    'control/sandbox/activity.c', 'control/sandbox/ceilings.c', 'control/sandbox/courier.c',
    'control/sandbox/egress.c', 'control/sandbox/events.c', 'control/sandbox/guest.c',
    'control/sandbox/history.c', 'control/sandbox/image.c', 'control/sandbox/kept.c',
    'control/sandbox/launches.c',
    'control/sandbox/listing.c', 'control/sandbox/machine.c', 'control/sandbox/questions.c',
    'control/sandbox/sandbox.c', 'control/sandbox/state.c',
    'control/space/accounts.c', 'control/space/disks.c', 'control/space/garbage.c',
    'control/space/quota.c', 'control/space/readings.c', 'control/space/shares.c',
    'control/space/space.c',
    'control/templates/builds.c', 'control/templates/plan.c', 'control/templates/publish.c',
    'control/templates/recipes.c', 'control/templates/steps.c', 'control/templates/system.c',
    'control/templates/uploads.c',
    'store/database.c', 'store/database_link.c', 'store/migrate.c', 'store/row.c',
    'store/statements.c',
    dependencies: [api_wire, cipher, database_url]),
  dependencies: [api_wire, cipher, database_url])

executable('bulkhead-api', 'main.c', 'memory/heap.c', wiping_heap,
           dependencies: [api_control, api_front, api_worker], install: true, install_dir: libexec)
