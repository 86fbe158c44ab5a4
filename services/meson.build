subdir('common')

foreach daemon : ['netd', 'vmd', 'volumed']
  subdir(daemon)
endforeach
