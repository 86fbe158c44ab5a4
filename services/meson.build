subdir('common')

daemons = ['api', 'netd', 'vmd', 'volumed']
foreach daemon : daemons
  subdir(daemon)
endforeach
