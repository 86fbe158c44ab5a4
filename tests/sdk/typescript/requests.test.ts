/** What goes over the wire, and what is sent again. */
import assert from 'node:assert/strict'
import { createReadStream, writeFileSync } from 'node:fs'
import { Readable } from 'node:stream'
import { test } from 'node:test'
import {
  BulkheadError,
  Client,
  ConnectionFailed,
  HostBusy,
  InvalidArgument,
  QuotaExceeded,
  Unavailable,
} from 'bulkhead-sdk'
import { errorFor } from '../dist/codes.js'
import { portOrigin } from '../dist/ports.js'
import { parseRetryAfter, retryDelay } from '../dist/retry.js'
import { secretPath } from '../dist/secrets.js'
import { hangUp, json, noContent, refuse, sandbox, scratch, serve, serveSandbox } from './server.js'

const busy = refuse('host_busy', 429, { 'Retry-After': '0' })

test("names change case, but those of someone's data do not", async (t) => {
  const labels = { my_label: 'a', myLabel: 'b' }
  const { client, seen } = await serve(t, [json({ id: 'box', memory_mib: 256, labels })])
  const box = await client.sandboxes.create({
    memoryMib: 256,
    labels,
    allow: ['b.test'],
    policy: { allow: ['a.test'] },
  })
  assert.deepEqual(JSON.parse(seen[0].body.toString()), {
    memory_mib: 256,
    labels,
    egress: { allow: ['a.test', 'b.test'] },
  })
  assert.deepEqual(box.info, { id: 'box', memoryMib: 256, labels })
})

test('a name or a path stays text', async (t) => {
  const { client, lines } = await serve(t, [noContent])
  await client.volumes.delete('../keys/a?b#c %2e%40+:@')
  for (const name of ['', '.', '..', '\ud800', undefined])
    await assert.rejects(client.volumes.delete(name as string), InvalidArgument)
  assert.deepEqual(lines(), ['DELETE /volumes/..%2Fkeys%2Fa%3Fb%23c%20%252e%2540+:@'])

  const files = await serveSandbox(t, [noContent, noContent])
  await files.box.files.remove('a b+&recursive=true')
  await files.box.files.remove({ path: '?', pathEncoded: '/%FF&user=root' })
  assert.deepEqual(files.lines(), [
    'DELETE /files?path=a%20b%2B%26recursive%3Dtrue',
    'DELETE /files?path=/%FF%26user%3Droot',
  ])
})

test('a header is UTF-8, and has no line break', async (t) => {
  const { client, seen } = await serve(t, [noContent], {
    reason: 'Grüße ✓',
    headers: { 'X-Own': '1' },
  })
  await client.withOptions({ project: 'shop' }).health()
  const { authorization, 'x-bulkhead-reason': reason, ...rest } = seen[0].headers
  assert.equal(Buffer.from(String(reason), 'latin1').toString(), 'Grüße ✓')
  assert.deepEqual(
    [authorization, rest['x-bulkhead-in-project'], rest['x-own']],
    ['Bearer the-key', 'shop', '1'],
  )
  assert.throws(() => client.withOptions({ reason: 'a\r\nX-Other: 1' }), InvalidArgument)
  assert.throws(
    () => client.withOptions({ apiKey: 'hidden\n' }),
    (error: Error) => !error.message.includes('hidden'),
  )
})

test('a key is optional, and fetch can be given', async () => {
  const sent: [string, boolean][] = []
  const fetch = (url: string, init: RequestInit) => {
    sent.push([url, new Headers(init.headers).has('Authorization')])
    return Promise.resolve(Response.json({}))
  }
  const client = new Client({ url: 'https://api.test/below/', apiKey: '', fetch })
  await client.health()
  await client.issuerKeys()
  assert.deepEqual(sent, [
    ['https://api.test/below/api/v1/health', false],
    ['https://api.test/below/.well-known/jwks.json', false],
  ])
})

test('bad input is refused before anything is sent', async (t) => {
  const { box, lines } = await serveSandbox(t, [])
  const { client, seen } = await serve(t, [])
  const wrong = (value: unknown) => value as never
  const calls: [() => Promise<unknown>, RegExp][] = [
    [() => box.run([]), /a command is/],
    [() => box.run('true', { timeoutMs: NaN }), /timeoutMs must be a number/],
    [() => box.run('cat', { input: wrong(7) }), /the data must be/],
    [() => box.files.write('a', wrong({ a: 1 })), /the data must be/],
    [() => box.files.write('a', wrong(undefined)), /the data must be/],
    [() => box.files.readBytes(wrong(undefined)), /a path must be/],
    [() => box.files.readBytes('a', { length: 0 }), /length/],
    [() => box.files.readArchive('a', { exclude: wrong('.env') }), /exclude must be an array/],
    [() => box.files.upload('/nonexistent/a', 'a'), /cannot read \/nonexistent\/a/],
    [() => box.ports.fetch(0), /a port is/],
    [() => box.ports.fetch(80, '@elsewhere.test/'), /begin with a slash/],
    [() => client.sandboxes.create({ allow: wrong('a.test') }), /allow must be an array/],
    [() => client.sandboxes.list({ labels: wrong({ a: undefined }) }).all(), /labels must be/],
    [() => client.sandboxes.list({ labels: wrong(new Map([['a', 'b']])) }).all(), /labels must be/],
    [() => client.sandboxes.list(wrong({ label: ['a=b'] })).all(), /give labels/],
    [
      () => client.sandboxes.create(wrong({ egress: { deny: ['a.test'] }, internet: true })),
      /as policy/,
    ],
    [() => client.keys.create('k', { expiresAt: new Date('soon') }), /expiresAt is not a valid/],
    [() => client.secrets.set('a', { value: 'v' }), /say where/],
    [
      () => client.secrets.set('a', { value: 'v', bindings: [], methods: ['GET'] }),
      /methods has no place/,
    ],
    [() => client.secrets.set('a', { value: 'v', hosts: ['a.test'] }), /BULKHEAD_SEAL_KEY/],
    [() => client.templates.build('a', { image: 'b', sandbox: 'c' }), /just one of/],
  ]
  for (const [call, message] of calls)
    await assert.rejects(call(), { code: 'invalid_argument', message })
  assert.deepEqual([lines(), seen], [[], []])
})

test('a create whose answer is lost is repeated with its key', async (t) => {
  const { client, seen } = await serve(t, [hangUp, refuse('unavailable', 503), sandbox, sandbox])
  await client.sandboxes.create()
  await client.sandboxes.create()
  const [first, ...keys] = seen.map((each) => each.headers['idempotency-key'])
  assert.match(String(first), /^[0-9a-f]{32}$/)
  assert.deepEqual(
    keys.map((key) => key === first),
    [true, true, false],
  )
})

test('what may have been done is not repeated, but what was refused is', async (t) => {
  const { box, seen } = await serveSandbox(t, [
    hangUp,
    refuse('unavailable', 503),
    busy,
    json({}),
    busy,
  ])
  await assert.rejects(box.files.write('log', 'one', { append: true }), ConnectionFailed)
  await assert.rejects(box.commands.attach(7).write('two'), Unavailable)
  await box.files.write('log', 'three', { append: true })
  await assert.rejects(box.files.write('log', Readable.from([Buffer.from('four')])), HostBusy)
  assert.deepEqual(
    seen().map((each) => each.body.toString()),
    ['one', 'two', 'three', 'three', 'four'],
  )
})

test('retries end, and a full quota gets none', async (t) => {
  const { client, seen } = await serve(t, [busy, busy, refuse('quota_exceeded', 429)], {
    retries: 1,
  })
  await assert.rejects(client.health(), { name: 'HostBusy', status: 429, retryAfterMs: 0 })
  await assert.rejects(client.health(), QuotaExceeded)
  assert.equal(seen.length, 3)
})

test('the wait is at least Retry-After, and an abort ends it', async (t) => {
  const delay = (retryAfterMs: number) =>
    retryDelay(errorFor('host_busy', '', { retryAfterMs }), 0, false)
  assert.ok(Number(delay(7000)) >= 7000)
  assert.equal(delay(3_600_000), undefined)
  const headers = ['7', 'Thu, 01 Jan 1970 00:00:09 GMT', 'soon', null]
  assert.deepEqual(
    headers.map((each) => parseRetryAfter(each, 0)),
    [7000, 9000, undefined, undefined],
  )

  const { client, seen } = await serve(t, [refuse('host_busy', 429, { 'Retry-After': '100' })])
  const stop = new AbortController()
  const aborting = client.withOptions({
    fetch: (url, init) => fetch(url, init).finally(() => setImmediate(() => stop.abort('enough'))),
  })
  await assert.rejects(aborting.health({ signal: stop.signal }), (reason) => reason === 'enough')
  assert.equal(seen.length, 1)
})

test('a refused connection is tried again for any request', () => {
  const failure = (code: string) =>
    new ConnectionFailed('unavailable', '', { cause: Object.assign(new Error(), { code }) })
  assert.equal(typeof retryDelay(failure('ECONNREFUSED'), 0, false), 'number')
  assert.equal(retryDelay(failure('ECONNRESET'), 0, false), undefined)
  assert.equal(retryDelay(failure('UNABLE_TO_VERIFY_LEAF_SIGNATURE'), 0, true), undefined)
})

test("a proxy's page, a new code and a redirect are errors", async (t) => {
  const elsewhere = await serve(t, [])
  const page = (status: number) => (response: Parameters<typeof hangUp>[0]) =>
    response.writeHead(status).end('<html>')
  const { client } = await serve(
    t,
    [page(502), page(200), refuse('novel', 418), json({}, 307, { Location: elsewhere.url })],
    { retries: 0 },
  )
  await assert.rejects(client.whoami(), { code: 'unavailable', status: 502 })
  await assert.rejects(client.whoami(), /does not answer as Bulkhead's API does/)
  await assert.rejects(client.whoami(), { name: BulkheadError.name, code: 'novel' })
  await assert.rejects(client.whoami(), /redirect/)
  assert.deepEqual(elsewhere.seen, [])
})

test('a download that is broken off does not look whole', async (t) => {
  const { box } = await serveSandbox(t, [
    (response) => response.write('half', () => response.socket?.end()),
  ])
  await assert.rejects(new Response(await box.files.stream('a')).text(), ConnectionFailed)
})

test('a list goes on past an empty page', async (t) => {
  const page = (ids: string[], next_cursor?: string) =>
    json({ sandboxes: ids.map((id) => ({ id })), next_cursor })
  const { client, lines } = await serve(t, [page(['a'], 'one'), page([], 'two'), page(['b'])])
  const all = await client.sandboxes
    .list({ labels: { a: '1&2', b: '' }, state: ['paused', 'running'] })
    .all()
  assert.deepEqual(
    all.map((each) => each.id),
    ['a', 'b'],
  )
  assert.equal(
    lines()[2],
    'GET /sandboxes?label=a%3D1%262&label=b%3D&state=paused%2Crunning&cursor=two',
  )
})

test('the device flow asks until the person has answered', async (t) => {
  const { client, lines } = await serve(t, [
    json({ handle: 'h', interval: 0 }),
    json({ pending: true, slow_down: false }, 202),
    json({ key: 'new' }, 201),
  ])
  assert.equal((await client.login.finish(await client.login.begin())).key, 'new')
  assert.deepEqual(lines(), ['POST /login', 'POST /login/finish', 'POST /login/finish'])
})

test("an envelope is bound to its secret's scope", () => {
  const [account, person] = [
    { organisation: 'o', project: 'p' },
    { organisation: 'o', project: 'p', user: 'ann' },
  ]
  const scopes = [{}, { scope: 'project' }, { scope: 'organisation' }, { sandbox: 'box' }] as const
  assert.equal(secretPath(account, {}, 'n'), 'o/p//n')
  assert.deepEqual(
    scopes.map((scope) => secretPath(person, scope, 'n')),
    ['o/p/@ann/n', 'o/p//n', 'o///n', 'o/p/box/n'],
  )
})

test("a port's origin is a name below the API's", () => {
  assert.equal(portOrigin('https://api.test', 'id', 80), 'https://80-id.api.test')
  assert.equal(portOrigin('http://127.0.0.1:8470', 'id', 80), 'http://80-id.id.localhost:8470')
  assert.throws(() => portOrigin('https://203.0.113.1', 'id', 80), /use a name/)
})

test("a shared name means the caller's own sandbox, and never one that is going", async (t) => {
  const missing = refuse('not_found', 404)
  const named = (...ids: string[]) =>
    json({
      sandboxes: ids.map((id) => ({
        id,
        name: 'web',
        state: id === 'old' ? 'deleting' : 'running',
      })),
    })
  const { client, lines } = await serve(t, [
    ...[missing, named('old', 'new')],
    ...[missing, named('theirs', 'mine'), named('mine')],
    ...[missing, named('theirs', 'others'), named()],
  ])
  assert.equal((await client.sandboxes.get('web')).id, 'new')
  assert.equal((await client.sandboxes.get('web')).id, 'mine')
  assert.match(lines()[4], /mine=true/)
  await assert.rejects(client.sandboxes.get('web'), { code: 'conflict', message: /give its id/ })
})

test('data that cannot be read is no failure of the connection', async (t) => {
  const { box } = await serveSandbox(t, [])
  const top = scratch(t)
  writeFileSync(Buffer.concat([Buffer.from(`${top}/`), Buffer.of(0xff)]), '')
  await assert.rejects(box.files.upload(top, 'a'), { code: 'invalid_argument', message: /UTF-8/ })
  await assert.rejects(box.files.write('a', createReadStream(`${top}/none`)), {
    code: 'invalid_argument',
    message: /^cannot read the data to send: ENOENT/,
  })
})
