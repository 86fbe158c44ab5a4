common = declare_dependency(
  link_with: static_library(
    'common', 'allowance.c', 'base64.c', 'blocks.c', 'buffer.c', 'clock.c', 'daemon.c', 'dial.c', 'engines.c',
    'fiemap.c', 'files.c', 'frame.c', 'gate.c', 'http.c', 'id.c',
    'job.c', 'log.c', 'quantity.c', 'quotes.c', 'record.c', 'resolver.c', 'settings.c',
    'spawner.c', 'string_list.c', 'task.c',
    dependencies: [libpolicy, llhttp, nettle, threads]),
  dependencies: [libpolicy, llhttp, nettle, threads],
)

egress = declare_dependency(
  link_with: static_library(
    'egress', 'blocking_socket.c', 'client_certificate.c', 'cluster.c', 'hosts.c', 'http_client.c',
    'https_url.c', 'leaf.c',
    'egress/decoys.c', 'egress/host.c', 'egress/markings.c',
    'egress/path.c', 'egress/policy_change.c', 'egress/policy_file.c', 'egress/routing.c',
    'egress/override.c', 'egress/proxy.c', 'egress/rule.c', 'egress/ruleset.c', 'egress/verdict.c', 'egress/tally.c', 's3_client.c',
    custom_target(input: 'egress/profiles.json', output: 'profiles.c',
                  command: [embed, 'built_in_profiles', '@INPUT@']),
    dependencies: [common, gnutls]),
  dependencies: [common, gnutls],
)

relay = declare_dependency(
  link_with: static_library(
    'relay', 'relay/exchange.c', 'relay/fields.c', 'relay/http1.c', 'relay/http1_client.c',
    'relay/http1_server.c', 'relay/http2.c', 'relay/link.c', 'relay/tls.c', 'relay/tunnel.c',
    'relay/upstream.c', dependencies: [egress, libnghttp2]),
  dependencies: [egress, libnghttp2],
)

archives = declare_dependency(
  link_with: static_library('archives', 'tree_archive.c', 'tree_walk.c',
                            dependencies: [common, libarchive]),
  dependencies: [common, libarchive],
)

database_url = declare_dependency(
  link_with: static_library('database_url', 'database_url.c', dependencies: [common, libpq]),
  dependencies: [common, libpq],
)

cipher = declare_dependency(
  link_with: static_library('cipher', 'cipher.c', dependencies: [common, nettle]),
  dependencies: [common, nettle],
)

hpke = declare_dependency(
  link_with: static_library('hpke', 'hpke.c', dependencies: [common, gnutls, nettle]),
  dependencies: [common, gnutls, nettle],
)

# For the programs that secrets pass through.
wiping_heap = files('wipe.c')
