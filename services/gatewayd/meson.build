# The parts that need no I/O beyond a file, which the unit tests link too.
gateway_names = declare_dependency(
  link_with: static_library('gateway_names', 'worker/dns.c', 'worker/names.c', 'worker/sniff.c',
                            dependencies: [egress, gnutls]))

executable(
  'bulkhead-gatewayd',
  'dialer.c', 'dialers.c', 'errands.c', 'journal.c', 'lease.c', 'main.c', 'outbound.c', 'questions.c',
  'recording.c', 'requests.c', 'tenant.c', 'watches.c',
  'worker/certificates.c', 'worker/clients.c', 'worker/holds.c', 'worker/lookups.c', 'worker/main.c',
  'worker/requests.c', 'worker/servers.c', 'worker/tripwires.c',
  dependencies: [gateway_names, libcares, relay], install: true, install_dir: libexec)
