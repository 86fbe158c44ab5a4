/** Run by tests/system/test_sdk_typescript.py against a real stack: scenarios.js NAME [SANDBOX]. */
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { type AddressInfo, connect, createServer } from 'node:net'
import * as sdk from 'bulkhead-sdk'
import { createFromProject } from 'bulkhead-sdk/node'

const [name, id = ''] = process.argv.slice(2)
const client = new sdk.Client()
const sh = (script: string) => execFileSync('sh', ['-ec', script], { encoding: 'utf8' })

async function first<T>(items: AsyncIterable<T>, wanted: (item: T) => boolean): Promise<T> {
  for await (const item of items) if (wanted(item)) return item
  throw new Error('it did not come')
}

async function commands() {
  const box = await client.sandboxes.get(id)
  const input = randomBytes(1_500_000)
  const done = await box.run('cat; echo "$A_b$PWD" >&2; exit 3', {
    input,
    env: { A_b: '€' },
    cwd: '/tmp',
  })
  assert.deepEqual(
    [done.exitCode, done.stderr, input.equals(done.stdoutBytes)],
    [3, '€/tmp\n', true],
  )
  assert.equal((await box.run(['true'], { input })).exitCode, 0)
  await assert.rejects(box.run(['no such program']), sdk.CommandNotFound)

  const some = await box.commands.capture(['printf', '\\377bcdef'], { outputLimit: 2 })
  assert.deepEqual([[...some.stdoutBytes], some.omittedBytes], [[255, 98], 4])

  const shell = await box.commands.start('read x; stty size; exec sleep 1000', { terminal: {} })
  await shell.resize(100, 30)
  await shell.write('\n')
  await first(shell.output(), (event) => event.type === 'stdout' && event.text.includes('30 100'))
  await assert.rejects(shell.wait({ timeoutMs: 1 }), sdk.RequestTimeout)
  await shell.signal('SIGTERM')
  assert.deepEqual([(await shell.wait()).signal, (await shell.info()).terminal], [15, true])

  const stop = new AbortController()
  await assert.rejects(
    box.run('echo; sleep 1000', { signal: stop.signal, onStdout: () => stop.abort() }),
    { name: 'AbortError' },
  )
  const aborted = (await box.commands.list()).find((each) =>
    each.argv.join().includes('echo; sleep'),
  )
  assert.equal((await box.commands.attach(Number(aborted?.pid)).wait()).signal, 9)
}

/** A relay ends each connection after 100 kB, wherever in an event or a character that is. */
async function drops() {
  const api = new URL(client.url)
  let cuts = 0
  const relay = createServer((near) => {
    const far = connect(Number(api.port), api.hostname)
    let passed = 0
    far.on('data', (piece) => {
      near.write(piece.subarray(0, 100_000 - passed))
      if ((passed += piece.length) < 100_000) return
      cuts++
      far.destroy()
    })
    far.on('close', () => near.end())
    near.on('error', () => far.destroy()).pipe(far)
  })
  await once(relay.listen(0, '127.0.0.1').unref(), 'listening')
  const url = `http://127.0.0.1:${(relay.address() as AddressInfo).port}`
  const box = await new sdk.Client({ url, apiKey: process.env.BULKHEAD_API_KEY }).sandboxes.get(id)
  const done = await box.run('echo once >>/tmp/runs; yes €😀 | head -n 30000')
  assert.ok(done.stdout === '€😀\n'.repeat(30000) && cuts >= 2, `after ${cuts} cuts`)
  assert.equal(await box.files.readText('/tmp/runs'), 'once\n')
  process.exit(0)
}

async function files() {
  const box = await client.sandboxes.get(id)
  const odd = '/tmp/f/a b+&c=%41#?ü\n'
  await box.files.mkdir('/tmp/f', { mode: 0o700 })
  await using watch = await box.files.watch('/tmp/f')
  assert.equal((await box.files.write(odd, 'abc', { mode: 0o640 })).mode, '0640')
  await first(watch, (change) => change.path === odd)
  await box.files.write(odd, new Blob(['def']), { append: true })
  assert.equal(await box.files.readText(odd, { offset: 2, length: 3 }), 'cde')
  await box.files.move(odd, '/tmp/f/moved')
  await box.files.chmod('/tmp/f/moved', 0o4755)
  assert.equal(await box.files.exists(odd), false)

  await box.files.symlink('/tmp/f/out', '/etc/passwd')
  await box.files.symlink('/tmp/f/in', 'moved')
  await box.run(
    "cd /tmp/f; echo raw >$'\\377'; truncate -s 1M holes; echo x >>holes; truncate -s 9M holes; mkdir -p ü/e; seq 99999 >ü/n",
    { check: true },
  )
  const [raw] = (await box.files.list('/tmp/f')).filter((entry) => entry.pathEncoded)
  assert.equal(await box.files.readText(raw), 'raw\n')

  await assert.rejects(
    box.files.download('/tmp/f', 'out'),
    (error) => error instanceof sdk.IncompleteCopy && error.problems.length === 2,
  )
  assert.deepEqual(
    [readFileSync('out/in', 'utf8'), statSync('out/moved').mode & 0o7000],
    ['abcdef', 0],
  )
  assert.ok(statSync('out/holes').blocks < 100)
  await box.files.remove(raw)
  await box.files.remove('/tmp/f/out')
  await box.files.upload('out', '/tmp/g')
  await box.run('diff -r --no-dereference /tmp/f /tmp/g', { check: true })

  writeFileSync('out/large', randomBytes(20 << 20))
  for (const source of ['out', 'out/large'])
    await assert.rejects(
      box.files.upload(source, '/root/a', { user: 'nobody' }),
      sdk.PermissionDenied,
    )

  await box.files.download('/proc/version', 'version')
  await box.files.upload('version', '/tmp/version')
  await box.run('cmp /proc/version /tmp/version', { check: true })
}

async function ports() {
  const box = await client.sandboxes.get(id)
  await box.files.write('/tmp/site/a', 'served')
  const server = await box.commands.start(
    'exec python3 -u -m http.server -d /tmp/site -b 127.0.0.1 8000',
  )
  await first(server.output(), (event) => event.type === 'stdout')
  assert.equal(await (await box.ports.fetch(8000, '/a')).text(), 'served')
  assert.equal((await box.ports.fetch(8000, '/b')).status, 404)

  const { readable, writable } = await box.ports.connect(8000)
  await new Blob(['GET /a HTTP/1.0\r\n\r\n']).stream().pipeTo(writable)
  assert.match(await new Response(readable).text(), /^HTTP\/1.0 200.*served$/s)
  await assert.rejects(box.ports.connect(9), sdk.PortClosed)

  const link = new URL(await box.ports.url(8000))
  const headers = [
    '-H',
    `Host: ${link.host}`,
    '-H',
    `X-Bulkhead-Token: ${link.searchParams.get('bulkhead_token') ?? ''}`,
  ]
  assert.equal(execFileSync('curl', ['-sk', ...headers, `${client.url}/a`]).toString(), 'served')
  await server.kill()
}

/** It runs with a context that the CLI has saved, over TLS. */
async function remote() {
  assert.match(client.url, /^https:/)
  const box = await client.sandboxes.get(id)
  await client.secrets.set('own', {
    value: 'sealed-in-node',
    hosts: ['ok.test'],
    header: 'X-Key: {}',
    sandbox: id,
    expiresAt: new Date(Date.now() + 3_600_000),
  })
  await box.attachSecret('own')
  await box.run('curl -sf https://ok.test/hello', { check: true })
  const use = await first(
    client.records.follow({ kinds: ['secret'], sandbox: id }),
    ({ record }) => record.event === 'use' && record.secret === 'own',
  )
  for await (const later of client.records.read({
    kinds: ['secret'],
    sandbox: id,
    cursor: use.cursor,
  }))
    assert.ok(later.record.number > use.record.number)
  await box.detachSecret('own')
  await assert.rejects(box.ports.connect(9), sdk.PortClosed)

  const wrongKey = client.withOptions({ sealKey: '09'.padEnd(64, '0') })
  await assert.rejects(
    wrongKey.secrets.set('own', { value: 'v', hosts: ['ok.test'] }),
    sdk.InvalidArgument,
  )
  await assert.rejects(
    client.withOptions({ caCert: await client.egressCa() }).health(),
    /BULKHEAD_CA_CERT/,
  )
}

async function interrupted() {
  await using box = await sdk.Sandbox.create()
  await box.run('echo ready; sleep 1000', { onStdout: (text) => process.stdout.write(text) })
}

async function lifecycle() {
  await client.volumes.create('data', { sizeMib: 64 })
  await sdk.Sandbox.with({ volumes: [{ name: 'data', path: '/data' }] }, async (box) => {
    assert.deepEqual((await client.volumes.get('data')).sandboxes, [box.id])
  })
  assert.equal((await client.volumes.narrow('data', 'openai')).narrowed?.[0]?.profile, 'openai')
  await client.volumes.delete('data')
  assert.deepEqual(await client.volumes.list(), [])

  await using box = await sdk.Sandbox.create({
    name: 'web',
    labels: { my_team: 'a=b c' },
    deny: ['no.test'],
  })
  assert.equal((await sdk.Sandbox.get('web')).id, box.id)
  await assert.rejects(sdk.Sandbox.get('we'), sdk.NotFound)
  assert.equal((await sdk.Sandbox.list({ labels: { my_team: 'a=b c' }, limit: 1 }).all()).length, 1)
  assert.deepEqual((await box.update({ labels: { my_team: null, b: 'c' } })).labels, { b: 'c' })
  assert.ok((await box.usage()).memoryTotalBytes > 0)
  assert.equal((await box.run('curl -sf https://ok.test/hello')).exitCode === 0, false)
  assert.match((await box.egress.suggest())[0].rule, /ok\.test/)
  await box.egress.remove({ deny: ['no.test'] })
  assert.deepEqual(await box.egress.set({ allow: ['ok.test'] }), await box.egress.get())

  const snapshot = await box.snapshot({ name: 'before' })
  await box.files.write('/after', '')
  await box.rollback('before')
  assert.equal(await box.files.exists('/after'), false)
  for (const [step, state] of [
    ['pause', 'paused'],
    ['suspend', 'suspended'],
    ['resume', 'running'],
    ['reboot', 'running'],
  ] as const)
    assert.equal((await box[step]()).state, state)
  await first(
    client.records.lifecycle({
      sandbox: box.id,
      since: new Date(box.info.createdAt),
      follow: false,
    }),
    ({ type }) => type === 'sandbox.suspended',
  )
  const evidence = await new Response(await client.records.exportEvidence(box.id)).text()
  const [signer] = await client.records.evidenceKeys()
  assert.ok(evidence.includes(`{"key":"${signer.key}"`))
  await first(client.records.actions({ sandbox: box.id, limit: 2 }), ({ action }) =>
    action.includes('reboot'),
  )

  await client.snapshots.import(await client.snapshots.export(snapshot.id), { name: 'copy' })
  assert.deepEqual(
    (await client.snapshots.list({ limit: 1 }).all()).map((each) => each.name),
    ['before', 'copy'],
  )
  await client.snapshots.delete('copy')
  await assert.rejects(client.snapshots.get('copy'), sdk.SnapshotNotFound)
}

async function building() {
  mkdirSync('app')
  writeFileSync('app/Dockerfile', 'FROM base\nCOPY . /src\nRUN echo built-here\n')
  writeFileSync(
    'app/bulkhead.yaml',
    '\ufeffdockerfile: Dockerfile\r\nsetup: ls -A /src >listed\r\n',
  )
  sh('cd app; git init -q; echo .env >.gitignore; touch .env')
  const log: string[] = []
  const { sandbox, directory } = await createFromProject('app/bulkhead.yaml', {
    onLog: ({ text }) => log.push(text),
  })
  assert.equal(
    await sandbox.use(() => sandbox.files.readText(`${directory}/listed`)),
    '.gitignore\nDockerfile\nbulkhead.yaml\n',
  )
  assert.ok(log.includes('built-here'), log.join('\n'))

  const [{ template }] = await client.builds.list()
  await client.templates.tag(template, 'v1')
  assert.ok((await client.templates.versions(template))[0].tags.includes('v1'))
  await client.templates.untag(template, 'v1')
  await assert.rejects(
    client.templates.build('bad', { dockerfile: 'FROM base\nRUN false' }),
    sdk.BuildFailed,
  )
  await client.templates.delete(template)
  const [upload] = await client.uploads.list().all()
  await client.uploads.delete(upload.digest)
  assert.equal(await client.uploads.exists(upload.digest), false)
}

/** It runs with an admin's key. */
async function administration() {
  const ann = 'ann+x@ok.test'
  await client.projects.create('shop')
  assert.equal((await client.projects.setQuota('shop', { memoryMib: 4096 })).memoryMib, 4096)
  const hook = { type: 'webhook', url: 'https://no.test/', since: new Date() } as const
  assert.ok((await client.sinks.set('hook', { ...hook, token: 'a-key-of-some-length\n' })).hasToken)
  await client.sinks.test('hook')
  await client.sinks.delete('hook')
  assert.deepEqual(await client.sinks.list(), [])
  await client.projects.setCeiling('shop', { allow: ['ok.test'] })
  assert.deepEqual((await client.projects.ceiling('shop'))?.allow, ['ok.test'])
  await client.projects.removeCeiling('shop')
  await client.projects.setTripwires('shop', { budgetBytes: 1000 })
  assert.deepEqual(await client.projects.tripwires('shop'), { budgetBytes: 1000 })
  await client.projects.setTripwires('shop', {})
  assert.equal(await client.projects.ceiling('shop'), undefined)
  await client.projects.setOwnersApprove('shop', false)
  assert.equal(await client.projects.ownersApprove('shop'), false)
  assert.deepEqual(
    (await client.projects.setE2bDefaults('shop', { aliases: { my_id: 'base' } })).aliases,
    { my_id: 'base' },
  )
  await assert.rejects(client.groups.map('devs', 'user'), /oidc.organisation/)
  assert.deepEqual(await client.groups.list(), [])

  await client.users.add(ann, { project: 'shop', role: 'auditor' })
  await client.users.grant(ann, 'shop', 'user')
  assert.equal((await client.users.setQuota(ann, { sandboxes: 2 })).sandboxes, 2)
  const hers = client.withOptions({
    apiKey: (await client.keys.create('laptop', { user: ann })).key,
  })
  assert.equal((await hers.whoami()).user, ann)
  const secret = { value: 'a-sealed-value', hosts: ['ok.test'] }
  assert.equal((await hers.secrets.set('mine', secret)).scope, 'user')
  assert.equal((await hers.secrets.set('ours', { ...secret, scope: 'project' })).scope, 'project')
  assert.equal(
    (await client.secrets.set('all', { ...secret, scope: 'organisation', projects: ['*'] })).scope,
    'organisation',
  )
  assert.ok((await hers.secrets.test('mine', { path: '/hello' })).length > 0)
  await hers.secrets.delete('mine')
  assert.deepEqual(await hers.secrets.list().all(), [])

  const box = await hers.sandboxes.create()
  assert.deepEqual((await box.share({ project: true })).sharedWith, ['*'])
  await box.unshare({ project: true })
  const entering = await client
    .withOptions({ project: 'shop', reason: 'Grüße ✓' })
    .sandboxes.get(box.id)
  await entering.run('true')
  assert.equal((await box.refresh()).entries?.[0].reason, 'Grüße ✓')
  assert.equal((await client.users.holdings(ann)).sandboxes.length, 1)
  await box.delete()
  await client.users.offboard(ann)
  await assert.rejects(hers.whoami(), sdk.Unauthenticated)
  assert.equal((await client.storage()).project, (await client.projects.current()).project)
  assert.deepEqual(Object.keys(await client.issuerKeys()), ['keys'])
}

const scenarios = {
  commands,
  drops,
  files,
  ports,
  remote,
  interrupted,
  lifecycle,
  building,
  administration,
}
await scenarios[name as keyof typeof scenarios]()
