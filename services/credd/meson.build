# What reads a response's body in a worker, which the fuzzer links too.
masking = declare_dependency(
  link_with: static_library(
    'masking', 'worker/body.c', 'worker/decoder.c', 'worker/escapes.c', 'worker/grpc.c', 'worker/mask.c',
    'worker/pattern.c', 'worker/ranges.c', 'worker/websocket.c',
    dependencies: [libbrotlidec, libzstd, relay, zlib]),
  dependencies: [libbrotlidec, libzstd, relay, zlib],
)

# What reads or changes a guest's request in a worker, which the unit tests and the fuzzer link too.
injecting = declare_dependency(
  link_with: static_library('injecting', 'worker/sigv4.c', 'worker/aws.c', 'worker/places.c', 'worker/pushes.c',
                            'worker/logins/pg_wire.c', 'worker/logins/ssh_words.c',
                            dependencies: relay),
  dependencies: relay,
)

# The checks of a signed token, which the unit tests link too. cjose brings in jansson, some of whose
# functions have the names of ours, so ours must not be exported.
id_tokens = declare_dependency(
  link_with: static_library('id_tokens', 'worker/errands/id_token.c', dependencies: [libcjose, relay]),
  link_args: ['-Wl,--exclude-libs,ALL'],
  dependencies: [relay, libcjose],
)

# The parts that need no socket, which the unit tests link too.
credd_parts = declare_dependency(
  link_with: static_library(
    'credd_parts', 'binding.c', 'chain.c', 'durable.c', 'locked.c', 'master.c',
    'kinds.c', 'literal.c', 'narrowing.c', 'chain_scan.c', 'chain_search.c', 'options.c', 'rendering.c', 'store.c', 'wrapping.c',
    'sink_definition.c', 'worker/sinks/formats.c', 'worker/sinks/ocsf.c',
    dependencies: [cipher, injecting]),
  dependencies: [cipher, injecting],
)

executable(
  'bulkhead-credd',
  'actions.c', 'attest.c', 'authority.c', 'holder.c', 'ledger.c', 'listener.c', 'main.c', 'permits.c',
  'batch.c', 'entry.c', 'grants.c', 'held.c', 'history.c', 'pins.c', 'rates.c',
  'membership.c', 'node_identity.c', 'objects.c', 'replica.c',
  'approvals.c', 'brokers.c', 'guest_key.c', 'logins.c', 'trial.c', 'use_records.c', 'values.c',
  'errands.c', 'issuer.c', 'providers.c', 'sign_on.c', 'minting.c', 'sweeper.c', 'tokens.c',
  'worker/errands/errand.c', 'worker/errands/github.c', 'worker/errands/jwt.c', 'worker/errands/oauth.c',
  'worker/errands/oidc.c', 'worker/errands/sts.c', 'worker/errands/vault.c',
  'worker/logins/broker.c', 'worker/logins/pg_login.c', 'worker/logins/postgres.c',
  'worker/logins/ssh.c', 'worker/logins/ssh_bridge.c', 'worker/logins/ssh_guest.c', 'worker/logins/ssh_server.c',
  'sinks.c', 'worker/errands/sink.c',
  'evidence.c', 'evidence_keys.c', 'chain_copy.c', 'web_identity.c', 'proxy_login.c', 'worker/proxy.c',
  'secrets.c', 'sessions.c', 'x509.c', 'worker/injection.c', 'worker/main.c', 'worker/responses.c', wiping_heap,
  dependencies: [credd_parts, hpke, id_tokens, libgsasl, libssh, masking], install: true, install_dir: libexec)
