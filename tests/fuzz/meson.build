# Each NAME.c, with what it needs beyond libipc, policy and services/common.
fuzz_targets = {
  'archive': mover_formats,
  'connect': api_wire,
  'dns': [egress, gateway_names],
  'frames': [],
  'http': [],
  'injection': injecting,
  'ipc': [],
  'logins': injecting,
  'manifest': mover_formats,
  'masking': masking,
  'multipart': api_worker,
  'policy': egress,
  'relay': relay,
  'settings': [],
  'sniff': [egress, gateway_names, gnutls],
  'worker': [api_worker, declare_dependency(sources: files('../unit/worker_rig.c'))],
}

fuzzers = []
foreach name, needs : fuzz_targets
  fuzzers += executable('fuzz-' + name, name + '.c', dependencies: [common, needs],
                        link_args: '-fsanitize=fuzzer', build_by_default: false)
endforeach
alias_target('fuzzers', fuzzers)
