embed = [find_program('embed.py'), '@OUTPUT@']

subdir('common')

daemons = ['api', 'credd', 'gatewayd', 'netd', 'vmd', 'volumed']
foreach daemon : daemons
  subdir(daemon)
endforeach
