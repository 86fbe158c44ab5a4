support = declare_dependency(
  link_with: static_library('support', 'support.c', dependencies: [common, cmocka],
                            build_by_default: false),
  dependencies: [common, cmocka],
)

# Each test_NAME.c, with what it needs beyond libipc, policy and services/common.
unit_tests = {
  'base64': [],
  'bindings': credd_parts,
  'block_map': block_map,
  'blocks': [],
  'buffer': [],
  'cluster': [api_control, egress, mover_formats],
  'controller': [api_control, declare_dependency(sources: files('fakes.c'))],
  'credd': credd_parts,
  'daemons': [],
  'delta': mover_formats,
  'egress': egress,
  'engines': [api_control, llhttp, declare_dependency(sources: files(
    '../../services/vmd/engines/engine.c', '../../services/vmd/failures.c',
    '../../services/vmd/engines/firecracker.c', '../../services/vmd/engines/qemu.c'))],
  'fields': [],
  'frame': [],
  'front': api_front,
  'gate': common,
  'history': api_control,
  'host_paths': api_control,
  'http': [],
  'id': [],
  'ignore': declare_dependency(sources: files('../../cli/templates/ignore.c')),
  'ipc': [],
  'lifecycle': [api_control, mover_formats],
  'log': [],
  'mask': masking,
  'masked_body': [masking, dependency('libbrotlienc')],
  'message': [],
  'meter': api_wire,
  'multipart': api_worker,
  'names': [egress, gateway_names],
  'plan': api_control,
  'policy': [],
  'policy_model': egress,
  'quantity': [],
  'record': [],
  'records': credd_parts,
  'settings': [],
  'shares': api_control,
  'task': [],
  'text': [],
  'worker': [api_worker, declare_dependency(sources: files('worker_rig.c', 'worker_script.c'))],
}

foreach name, needs : unit_tests
  test(name,
       executable('test_' + name, 'test_' + name + '.c', dependencies: [support, needs],
                  build_by_default: false),
       env: {'UBSAN_OPTIONS': 'halt_on_error=1:print_stacktrace=1'}, timeout: 120)
endforeach
