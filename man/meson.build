scdoc = find_program('scdoc')

pages = ['bulkhead.1', 'bulkhead.conf.5', 'bulkhead-agent.8', 'bulkhead-host.8', 'bulkhead-image.8',
         'bulkhead-pod.8', 'bulkhead-setup.8', 'bulkhead-supervisor.8', 'bulkhead.yaml.5']
foreach daemon : daemons
  pages += 'bulkhead-@0@.8'.format(daemon)
endforeach

foreach page : pages
  custom_target(input: page + '.scd', output: page, command: scdoc, feed: true, capture: true,
                install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach
