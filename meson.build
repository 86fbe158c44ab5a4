project('bulkhead', 'c', version: '0.1.0', license: 'Apache-2.0', meson_version: '>=1.0',
        default_options: ['c_std=c17', 'warning_level=2', 'werror=true', 'b_pie=true',
                          'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
root = include_directories('.')
libexec = get_option('libexecdir') / 'bulkhead'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DBULKHEAD_VERSION="@0@"'.format(meson.project_version()),
  '-Wconversion', '-Wformat=2', '-Wimplicit-fallthrough', '-Wmissing-prototypes', '-Wshadow',
  '-Wstrict-prototypes', '-Wvla',
  # Callbacks have fixed signatures, and tables leave out what is zero.
  '-Wno-unused-parameter', '-Wno-missing-field-initializers',
  '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection=full',
  '-fno-delete-null-pointer-checks', '-fno-strict-aliasing', '-fno-strict-overflow',
  # Before version 16, clang takes only the pattern.
  '-ftrivial-auto-var-init=' + (get_option('fuzz') ? 'pattern' : 'zero'),
  language: 'c',
)
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
if get_option('fuzz')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

gnutls = dependency('gnutls')
nettle = [dependency('hogweed'), dependency('nettle')]
jsonc = dependency('json-c', include_type: 'system')
libarchive = dependency('libarchive')
libbrotlidec = dependency('libbrotlidec')
libbtrfsutil = cc.find_library('btrfsutil')
libcap = dependency('libcap')
libcares = dependency('libcares')
libcurl = dependency('libcurl', include_type: 'system')
libgsasl = dependency('libgsasl')
libmnl = dependency('libmnl')
libnghttp2 = dependency('libnghttp2')
libnftnl = dependency('libnftnl')
libpq = dependency('libpq', include_type: 'system')
libseccomp = dependency('libseccomp')
libssh = dependency('libssh')
libcjose = meson.get_compiler('c').find_library('cjose', has_headers: 'cjose/cjose.h')
libsystemd = dependency('libsystemd')
libyaml = dependency('yaml-0.1')
libzstd = dependency('libzstd')
threads = dependency('threads')
zlib = dependency('zlib')

llhttp = dependency('libllhttp', required: false)
if llhttp.found()
  llhttp_for_agent = dependency('libllhttp', static: true)
else
  # Debian 12 has llhttp only as sources, in the package node-llhttp.
  llhttp_arguments = ['-isystem/usr/share/include/llhttp', '-DLLHTTP_STRICT_MODE=1']
  llhttp = declare_dependency(
    compile_args: llhttp_arguments,
    link_with: static_library(
      'llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      c_args: [llhttp_arguments, '-w']),
  )
  llhttp_for_agent = llhttp
endif

subdir('libipc')
subdir('policy')
subdir('console')
subdir('services')
subdir('guest-image')
subdir('cli')
subdir('host')
subdir('units')
subdir('man')
subdir('tests')
install_data('deploy/prometheus/alerts.yml', install_dir: get_option('datadir') / 'bulkhead')
