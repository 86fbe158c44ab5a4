/** bulkhead.yaml, and whom it may ask for what. */
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { test } from 'node:test'
import { CommandFailed, UntrustedProject } from 'bulkhead-sdk'
import { createFromProject } from 'bulkhead-sdk/node'
import { parseProjectFile } from '../dist/node/project-file.js'
import { BUILT_IN_PROFILES, isWide } from '../dist/node/trust.js'
import { CHECKOUT, events, json, noContent, sandbox, scratch, serve } from './server.js'

const FULL = `template: agents # a comment
cpus: 2
memory: 1.5 GiB
disk: 10g
allow:
  - GET https://a.test/*
deny: b.test
ask: ['*']
profiles:
internet: No
secrets: [one, two=TWO]
env:
  ZIP: 010
  ANSWER: no
  VERSION: 1.10
  EMPTY:
  NAME: Zoë
ports: 3000
idle_timeout: 4.1s
idle-action: pause
auto-wake: yes
max-lifetime: never
lifetime-action: delete
setup:
  - make
  - run: |
      one
      two
    files: [a]
`

function parse(text: string | Buffer) {
  const { options, ports, setup } = parseProjectFile(Buffer.from(text), 'f')
  return { options, ports, setup }
}

test('every key is read, and values stay as they are written', () => {
  assert.deepEqual(parse(FULL), {
    options: {
      template: 'agents',
      cpus: 2,
      memoryMib: 1536,
      diskMib: 10240,
      allow: ['GET https://a.test/*'],
      deny: ['b.test'],
      ask: ['*'],
      internet: false,
      secrets: [{ name: 'one' }, { name: 'two', env: 'TWO' }],
      env: { ZIP: '010', ANSWER: 'no', VERSION: '1.10', EMPTY: '', NAME: 'Zoë' },
      idleTimeoutMs: 4100,
      idleAction: 'pause',
      autoWake: true,
      maxLifetimeMs: 0,
      lifetimeAction: 'delete',
    },
    ports: [3000],
    setup: ['make', 'one\ntwo\n'],
  })
  assert.deepEqual(parse('# nothing\n').options, {})
  assert.deepEqual(parse('allow: &a [x.test]\nask: *a').options.ask, ['x.test'])
})

test('it knows the keys and the profiles that the CLI does', () => {
  const read = (path: string) =>
    JSON.parse(readFileSync(`${CHECKOUT}/${path}`, 'utf8')) as { properties: object }
  const keys = Object.keys(read('cli/work/bulkhead.schema.json').properties).join(', ')
  assert.throws(() => parse('colour: red'), {
    message: `f:1: unknown key "colour"; the keys are ${keys}`,
  })
  assert.deepEqual(
    BUILT_IN_PROFILES,
    Object.keys(read('services/common/egress/profiles.json')).sort(),
  )
})

test("an editor's marks and line ends change nothing", () => {
  const wide = Buffer.from(`\ufeff${FULL}`, 'utf16le')
  const forms = [
    `\ufeff${FULL}`,
    FULL.replaceAll('\n', '\r\n'),
    FULL.replaceAll('\n', '\r'),
    `---\n${FULL}...\n---\n`,
    wide,
    Buffer.from(wide).swap16(),
  ]
  for (const form of forms) assert.deepEqual(parse(form), parse(FULL))
})

test('a mistake is refused with its line', () => {
  const cases: [string | Buffer, RegExp][] = [
    ['cpus: 1\nmemory: 512', /^f:2: "512" is not a size/],
    ['cpus: 1.5', /whole number/],
    ['idle-timeout: 1 constructor', /not a duration/],
    ['idle-timeout: 1h\nidle_timeout: 2h', /^f:2: idle-timeout is given twice/],
    ['internet: on', /true or false/],
    ['allow:\n  - a.test\n  - *.b.test', /^f:3: .*quote a rule/],
    ['allow:\n\t- a.test', /^f:2: .*[Tt]ab/],
    ['setup:\n  - echo a: b', /^f:2: unknown key/],
    ['setup: [{files: a}]', /no "run"/],
    ['sinks: [{name: a, type: otlp}, {name: a, type: chat}]', /"name" of its own/],
    ['sinks: {name: a, type: otlp, token: b}', /unknown key "token"/],
    ['dockerfile: a/../../b', /not a path within/],
    ['template: a\ndockerfile: b', /one of template and dockerfile/],
    ['secrets: token=sk-the-value', /^(?!.*the-value).*NAME=VARIABLE/],
    ['```yaml\ncpus: 1\n```', /remove the lines/],
    ['cpus:\u00a01\ndisk: 2G', /no-break spaces/],
    ['ports: [0]', /not a port/],
    ['env: [A=1]', /NAME: VALUE/],
    ['cpus: 1\n---\ncpus: 2', /one document/],
    [`template: &a ${'x'.repeat(1000)}\nallow: [${'*a, '.repeat(500)}]`, /too large/],
    [Buffer.from('env: {A: Zoë}', 'latin1'), /not UTF-8/],
  ]
  for (const [text, message] of cases)
    assert.throws(() => parse(text), { code: 'invalid_argument', message })
})

test('only a rule for one name is narrow', () => {
  const narrow = [
    'a.test',
    'A.TEST.',
    'GET https://a.test:8443/v1/*',
    'tcp://a.test:22',
    'GET+BODY https://bücher.test',
  ]
  const wide = [
    '*',
    '*.test',
    '＊.test',
    'GET https://*.a.test/',
    '0.0.0.0/0',
    '203.0.113.7',
    'tcp://1.2.3.4:22',
    '[::/0]',
    '::/0',
    'fe80::/10',
    '１.２.３.４',
    'https://a.test@*.test',
    '',
  ]
  assert.deepEqual([narrow.filter(isWide), wide.filter((rule) => !isWide(rule))], [[], []])
})

test('a file gets secrets and wide rules only with consent', async (t) => {
  const top = (process.env.XDG_CONFIG_HOME = scratch(t))
  const path = `${top}/bulkhead.yaml`
  const { client, seen } = await serve(t, [sandbox, sandbox, sandbox])
  for (const text of ['internet: true', 'secrets: a', 'allow: "*.test"', 'profiles: own']) {
    writeFileSync(path, text)
    await assert.rejects(createFromProject(path, { client }), UntrustedProject)
  }
  assert.equal(seen.length, 0)
  await createFromProject(path, { client, trust: true })

  const sha256 = (text: string) => createHash('sha256').update(text).digest('hex')
  mkdirSync(`${top}/bulkhead/trusted`, { recursive: true })
  writeFileSync(`${top}/bulkhead/trusted/${sha256(`${sha256('profiles: own')} ${path}`)}`, '1\n')
  await createFromProject(path, { client })
  writeFileSync(path, 'profiles: other')
  await assert.rejects(createFromProject(path, { client }), UntrustedProject)

  writeFileSync(path, 'allow: a.test\ntemplate: t\ncpus: 2\nenv: {A: a, B: b}')
  await createFromProject(path, {
    client,
    allow: ['*.test'],
    snapshot: 's',
    cpus: undefined,
    env: { B: 'c' },
  })
  assert.deepEqual(JSON.parse(seen[2].body.toString()), {
    egress: { allow: ['a.test', '*.test'] },
    snapshot: 's',
    cpus: 2,
    env: { A: 'a', B: 'c' },
  })
})

test('a file reaches nothing outside its repository, nor a repository that does not track it', async (t) => {
  const top = scratch(t)
  const { client, seen } = await serve(t, [])
  execFileSync('sh', ['-ec', 'touch private; git init -q repo; mkdir repo/downloads'], { cwd: top })
  symlinkSync('../private', `${top}/repo/Dockerfile`)
  writeFileSync(`${top}/repo/bulkhead.yaml`, 'dockerfile: Dockerfile')
  writeFileSync(`${top}/repo/downloads/bulkhead.yaml`, 'setup: ls')
  await assert.rejects(
    createFromProject(`${top}/repo/bulkhead.yaml`, { client, trust: true }),
    /leads out/,
  )
  await assert.rejects(
    createFromProject(`${top}/repo/downloads/bulkhead.yaml`, { client }),
    /does not track it/,
  )
  assert.equal(seen.length, 0)
})

test('setup gets what git does not ignore, and its failure deletes the sandbox', async (t) => {
  const top = `${scratch(t)}/My App`
  execFileSync('git', ['init', '-q', top])
  execFileSync(
    'sh',
    [
      '-ec',
      'echo .env >.gitignore; touch .env; git init -q nested; echo "setup: [make, never]" >bulkhead.yaml',
    ],
    { cwd: top },
  )
  const failed = events(['start', { pid: 7 }], ['exit', { exit_code: 2, cause: 'exit' }])
  const { client, seen } = await serve(t, [
    json({ id: 'box', user: 'app' }),
    noContent,
    failed,
    noContent,
  ])
  await assert.rejects(createFromProject(`${top}/bulkhead.yaml`, { client }), CommandFailed)
  assert.match(
    execFileSync('tar', ['-t'], { input: seen[1].body }).toString(),
    /^\.\/?\n\.gitignore\nbulkhead.yaml\n$/,
  )
  assert.deepEqual(JSON.parse(seen[2].body.toString()), {
    argv: ['/bin/sh', '-ec', 'make'],
    cwd: 'my-app',
  })
  // As root, the files would go to a home where setup does not look.
  assert.equal(seen[1].line, 'PUT /sandboxes/box/files/archive?path=my-app&user=app')
  assert.equal(seen[3].line, 'DELETE /sandboxes/box')
})

test('a file with setup takes no idempotency key, under which setup would run twice', async (t) => {
  const path = `${scratch(t)}/bulkhead.yaml`
  writeFileSync(path, 'setup: make')
  const { client, seen } = await serve(t, [])
  await assert.rejects(createFromProject(path, { client, idempotencyKey: 'k' }), /setup again/)
  assert.equal(seen.length, 0)
})
