/** Streams whose connections drop. */
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import {
  BuildFailed,
  Client,
  CommandFailed,
  Conflict,
  ConnectionFailed,
  OutputLost,
} from 'bulkhead-sdk'
import {
  dropped,
  events,
  eventText,
  gather,
  hangUp,
  json,
  latch,
  noContent,
  opening,
  refuse,
  serve,
  serveSandbox,
} from './server.js'

type Event = Parameters<typeof events>[number]

const start: Event = ['start', { pid: 7 }]
const exit: Event = ['exit', { exit_code: 0, cause: 'exit' }]
const base64 = (...bytes: number[]) => ({ base64: Buffer.from(bytes).toString('base64') })

test('output goes on after a drop in the middle of a character', async (t) => {
  const { box, lines } = await serveSandbox(t, [
    dropped(start, ['stdout', { text: '\ufeffa' }, 4], ['stdout', base64(0xe2, 0x82), 6]),
    refuse('unavailable', 503),
    events(start, ['stderr', { text: 'e' }, 7]),
    events(start, ['stdout', base64(0xac, 0xf0), 9], exit),
  ])
  const pieces: string[] = []
  const done = await box.run('x', { onStdout: (text) => pieces.push(text) })
  assert.deepEqual(
    [done.stdout, done.stderr, pieces],
    ['\ufeffa€\ufffd', 'e', ['\ufeffa', '€', '\ufffd']],
  )
  assert.equal(Buffer.from(done.stdoutBytes).toString('hex'), 'efbbbf61e282acf0')
  const again = (after: number) => `GET /commands/7/events?after=${after}`
  assert.deepEqual(lines(), ['POST /commands', again(6), again(6), again(7)])
})

test('an event may arrive a byte at a time', async () => {
  const bytes = Buffer.from(eventText(['log', { text: 'a€😀' }, 1], ['end', {}]))
  const body = new ReadableStream<Uint8Array>({
    start(controller) {
      for (const byte of bytes) controller.enqueue(Uint8Array.of(byte))
      controller.close()
    },
  })
  const client = new Client({
    url: 'http://api.test',
    apiKey: 'k',
    fetch: () => Promise.resolve(new Response(body)),
  })
  assert.deepEqual(await gather(client.builds.logs('b')), [{ text: 'a€😀' }])
})

test('before the pid is known, a command is asked for again under its key', async (t) => {
  const { box, seen, lines } = await serveSandbox(t, [hangUp, dropped(), events(start, exit)])
  assert.equal((await box.run('x')).pid, 7)
  assert.deepEqual(lines(), Array(3).fill('POST /commands'))
  assert.equal(new Set(seen().map((each) => each.headers['idempotency-key'] ?? Symbol())).size, 1)
})

test('a drop after the exit is no failure', async (t) => {
  const { box, lines } = await serveSandbox(t, [dropped(start, exit)])
  assert.equal((await box.run('x')).exitCode, 0)
  assert.equal(lines().length, 1)
})

test('lost output and a failed command are thrown with the result', async (t) => {
  const failed = events(
    start,
    ['stderr', { text: 'no\x1b[2J\n' }, 7],
    ['exit', { exit_code: 137, cause: 'out_of_memory' }],
  )
  const { box } = await serveSandbox(t, [
    events(start, ['gap', { bytes: 5 }, 5], exit),
    failed,
    failed,
  ])
  await assert.rejects(
    box.run('x'),
    (error) => error instanceof OutputLost && error.result.omittedBytes === 5,
  )
  await assert.rejects(box.run('x', { check: true }), {
    name: CommandFailed.name,
    message: 'the command ended with status 137 (out of memory): no?[2J',
  })
  assert.equal((await box.run('x')).exitCode, 137)
})

test('a suspend ends the stream, and nothing wakes the sandbox', async (t) => {
  const { box, lines } = await serveSandbox(t, [
    events(start, ['error', { code: 'conflict', message: 'suspended' }]),
  ])
  await assert.rejects(box.run('x'), Conflict)
  assert.deepEqual(lines(), ['POST /commands'])
})

test('a stream that cannot be got back fails', async (t) => {
  const { box } = await serveSandbox(t, [dropped(start)], { reconnectMs: 0 })
  await assert.rejects(box.commands.attach(7).result(), ConnectionFailed)
})

test('an abort kills the command', async (t) => {
  const { box, lines } = await serveSandbox(t, [
    opening(start, ['stdout', { text: 'a' }, 1]),
    noContent,
  ])
  const stop = new AbortController()
  await assert.rejects(box.run('x', { signal: stop.signal, onStdout: () => stop.abort() }), {
    name: 'AbortError',
  })
  assert.deepEqual(lines(), ['POST /commands', 'DELETE /commands/7'])
})

test('an abort before the pid is known kills the command too', async (t) => {
  const stop = new AbortController()
  const { box, lines } = await serveSandbox(t, [
    (...both) => {
      stop.abort()
      opening(start)(...both)
    },
    noContent,
  ])
  await assert.rejects(box.run('x', { signal: stop.signal }), { name: 'AbortError' })
  await assert.rejects(box.run('x', { signal: stop.signal }), { name: 'AbortError' })
  assert.deepEqual(lines(), ['POST /commands', 'DELETE /commands/7'])
})

test('each approval is given once, also one that came while the connection was down', async (t) => {
  const pending = (...ids: string[]) => json({ approvals: ids.map((id) => ({ id })) })
  const requested: Event = ['lifecycle', { type: 'approval.requested' }, 1]
  const { client } = await serve(t, [
    events(['ready', {}]),
    pending('a'),
    opening(['ready', {}], requested),
    pending('a', 'b'),
    pending('b', 'c'),
  ])
  const ids: string[] = []
  for await (const { id } of client.approvals.watch()) if (ids.push(id) === 3) break
  assert.deepEqual(ids, ['a', 'b', 'c'])
})

test('input that fails kills the command, which would wait for the rest', async (t) => {
  const { box, lines } = await serveSandbox(t, [opening(start), hangUp, noContent])
  await assert.rejects(box.run('cat', { input: 'a' }), ConnectionFailed)
  assert.deepEqual(lines(), [
    'POST /commands',
    'POST /commands/7/input?close=true',
    'DELETE /commands/7',
  ])
})

test('records go on from their cursor, and a loop that ends closes the connection', async (t) => {
  const [closed, close] = latch()
  const { client, lines } = await serve(t, [
    dropped(['ready', {}], ['egress', { number: 1 }, 'c 1']),
    (response, request) =>
      opening(
        ['ready', {}],
        ['missing', { node: 'n' }],
        ['secret', { number: 2 }, 'c2'],
      )(response.on('close', close), request),
  ])
  const got: unknown[] = []
  for await (const each of client.records.follow({
    kinds: ['egress', 'secret'],
    cursor: 'c0',
    onMissing: (node) => got.push(node),
  }))
    if (got.push(each) === 3) break
  await closed
  assert.deepEqual(got, [
    { kind: 'egress', record: { number: 1 }, cursor: 'c 1' },
    'n',
    { kind: 'secret', record: { number: 2 }, cursor: 'c2' },
  ])
  assert.deepEqual(
    lines().map((line) => /cursor=([^&]*)/.exec(line)?.[1]),
    ['c0', 'c%201'],
  )
})

test('stored records end with their stream, but not with a drop', async (t) => {
  const { client } = await serve(t, [dropped(['action', {}, 'a']), events(['action', {}, 'b'])])
  assert.deepEqual(
    (await gather(client.records.read())).map((each) => each.cursor),
    ['a', 'b'],
  )
})

test('a watch says that it may have missed changes', async (t) => {
  const change = { kind: 'write', path: '/a/b' }
  const { box } = await serveSandbox(t, [
    dropped(['ready', {}]),
    opening(['ready', {}], ['change', change]),
  ])
  const watch = await box.files.watch('/a')
  const got = []
  for await (const each of watch) if (got.push(each) === 2) await watch.close()
  assert.deepEqual(got, [{ kind: 'overflow', path: '/a' }, change])
})

test("a build's log goes on after a drop, and its failure is thrown", async (t) => {
  const { client, seen } = await serve(t, [
    json({ id: 'b' }, 202),
    dropped(['log', { text: 'one' }, 1]),
    events(['log', { text: 'two' }, 2], ['end', { id: 'b', state: 'failed', reason: 'step 2' }]),
  ])
  const log: string[] = []
  const building = client.templates.build('t', {
    dockerfile: 'FROM base',
    onLog: ({ text }) => log.push(text),
  })
  await assert.rejects(building, { name: BuildFailed.name, message: /step 2/ })
  assert.deepEqual([log, seen[2].headers['last-event-id']], [['one', 'two'], '1'])
})

test("the time limits of Node's fetch do not end a wait", async (t) => {
  const { Agent, getGlobalDispatcher, setGlobalDispatcher } = await import('undici')
  const usual = getGlobalDispatcher()
  setGlobalDispatcher(new Agent({ headersTimeout: 1 }))
  t.after(() => setGlobalDispatcher(usual))
  const [asked, ask] = latch<() => void>()
  const { box } = await serveSandbox(
    t,
    [(response) => ask(() => response.end('{"exit_code":3}'))],
    { retries: 0 },
  )
  const waiting = box.commands.attach(7).wait()
  const answer = await asked

  // A request that began later has run into the limit by now.
  const silent = await serve(t, [() => undefined])
  await assert.rejects(fetch(silent.url), (error: Error) =>
    String(error.cause).includes('HeadersTimeout'),
  )
  answer()
  assert.equal((await waiting).exitCode, 3)
})

test('a time limit still ends a call after a garbage collection', async (t) => {
  setFlagsFromString('--expose-gc')
  const timer = setInterval(runInNewContext('gc') as () => void, 50)
  t.after(() => clearInterval(timer))
  const { box, lines } = await serveSandbox(t, [
    opening(['ready', {}]),
    (response) => response.write('half'),
    opening(start),
    noContent,
  ])
  const limited = () => ({ signal: AbortSignal.timeout(700) })
  for (const call of [
    () => box.files.watch('/a', limited()).then(gather),
    () => box.files.readText('/a', limited()),
    () => box.run('x', limited()),
  ])
    await assert.rejects(Promise.race([call(), sleep(5000, [], { ref: false })]), {
      name: 'TimeoutError',
    })
  assert.equal(lines().at(-1), 'DELETE /commands/7')
})
