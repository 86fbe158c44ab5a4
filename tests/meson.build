subdir('programs')
subdir('fuzz')

# Only `meson test` builds these, and building Bulkhead does not need cmocka.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
endif
