# The parts that need no socket, which the unit tests link too.
credd_parts = declare_dependency(
  link_with: static_library(
    'credd_parts', 'binding.c', 'chain.c', 'cipher.c', 'durable.c', 'locked.c', 'master.c',
    'store.c', 'worker/mask.c', dependencies: [nettle, relay]),
  dependencies: [nettle, relay],
)

executable(
  'bulkhead-credd',
  'actions.c', 'attest.c', 'authority.c', 'holder.c', 'ledger.c', 'listener.c', 'main.c', 'permits.c',
  'secrets.c', 'sessions.c', 'x509.c', 'worker/main.c', 'worker/responses.c', wiping_heap,
  dependencies: [credd_parts, hpke], install: true, install_dir: libexec)
