subdir('common')

daemons = ['netd', 'vmd', 'volumed']
foreach daemon : daemons
  subdir(daemon)
endforeach
