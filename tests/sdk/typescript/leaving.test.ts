/** A sandbox is deleted however its block is left. */
import assert from 'node:assert/strict'
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { type TestContext, test } from 'node:test'
import { Sandbox } from 'bulkhead-sdk'
import { type Answer, latch, noContent, refuse, sandbox, serve } from './server.js'

const WHOLE = ['POST /sandboxes', 'DELETE /sandboxes/box']

test('await using deletes it, and takes its listeners away', async (t) => {
  const { client, lines } = await serve(t, [sandbox, refuse('not_found', 404)])
  const before = process.listenerCount('SIGHUP')
  {
    await using box = await Sandbox.create({ client })
    assert.deepEqual([box.id, process.listenerCount('SIGHUP')], ['box', before + 1])
  }
  assert.deepEqual([lines(), process.listenerCount('SIGHUP')], [WHOLE, before])
})

test("the function's own error wins over that of the delete", async (t) => {
  const failing = refuse('conflict', 409)
  const { client, lines } = await serve(t, [sandbox, failing, sandbox, failing])
  await assert.rejects(
    Sandbox.with({ client }, () => Promise.reject(new Error('mine'))),
    /mine/,
  )
  await assert.rejects(
    Sandbox.with({ client }, () => 1),
    /conflict/,
  )
  assert.deepEqual(lines(), [...WHOLE, ...WHOLE])
})

test('an aborted create fails at once, and its sandbox is deleted when it comes', async (t) => {
  const [[asked, ask], [deleted, note]] = [latch<Parameters<Answer>>(), latch()]
  const { client, lines } = await serve(t, [
    (...both) => ask(both),
    (response) => response.end(note),
  ])
  const stop = new AbortController()
  const creating = client.sandboxes.create({ signal: stop.signal })
  const request = await asked
  stop.abort()
  await assert.rejects(creating, { name: 'AbortError' })
  sandbox(...request)
  await deleted
  assert.deepEqual(lines(), WHOLE)
})

function program(t: TestContext, url: string, text: string) {
  const start = `import { Sandbox } from 'bulkhead-sdk'
    const ready = () => new Promise(() => setInterval(() => {}, 1e6) && console.log('ready'))\n`
  const child = spawn(process.execPath, ['--input-type=module', '--eval', start + text], {
    env: { BULKHEAD_URL: url, BULKHEAD_API_KEY: 'key' },
    stdio: ['ignore', 'pipe', 'inherit'],
  })
  t.after(() => child.kill('SIGKILL'))
  return { child, ready: once(child.stdout, 'data'), ended: once(child, 'exit') }
}

/** tsx has a listener that it hides, and that ends the program unless another is there. */
const AS_TSX = `const count = process.listenerCount.bind(process)
  process.listenerCount = (name) => count(name) - Number(name === 'SIGINT')
  process.on('SIGINT', () => process.listenerCount('SIGINT') ? console.log('noted') : process.exit(130))`

for (const signal of ['SIGINT', 'SIGTERM'] as const)
  test(`${signal} deletes the block's sandbox and no other, and still ends the program`, async (t) => {
    const { url, lines } = await serve(t, [sandbox, sandbox, noContent])
    const { child, ready, ended } = program(
      t,
      url,
      'await Sandbox.create(); await Sandbox.with({}, ready)',
    )
    await ready
    child.kill(signal)
    assert.deepEqual(
      [await ended, lines()],
      [
        [null, signal],
        ['POST /sandboxes', ...WHOLE],
      ],
    )
  })

test('an interrupt during a create deletes what it makes', async (t) => {
  const [asked, ask] = latch<Parameters<Answer>>()
  const { url, lines } = await serve(t, [(...both) => ask(both), noContent])
  const text = `const creating = Sandbox.create()
    ${AS_TSX}
    await creating
    process.exit(9)`
  const { child, ready, ended } = program(t, url, text)
  const request = await asked
  child.kill('SIGINT')
  await Promise.race([ready, ended])
  sandbox(...request)
  assert.deepEqual([await ended, lines()], [[null, 'SIGINT'], WHOLE])
})

test('a program that listens for the signal keeps its sandbox until it leaves the block', async (t) => {
  const { url, lines } = await serve(t, [sandbox, sandbox, noContent])
  const text = `await Sandbox.with({}, async (box) => {
      await Promise.race([new Promise((resolve) => process.once('SIGINT', resolve)), ready()])
      await box.refresh()
    })
    process.exit(3)`
  const { child, ready, ended } = program(t, url, text)
  await ready
  child.kill('SIGINT')
  assert.deepEqual(
    [await ended, lines()],
    [
      [3, null],
      [WHOLE[0], 'GET /sandboxes/box', WHOLE[1]],
    ],
  )
})

test('under tsx, one interrupt that arrives twice still deletes the sandbox', async (t) => {
  const [asked, ask] = latch<Parameters<Answer>>()
  const { url, lines } = await serve(t, [sandbox, (...both) => ask(both), noContent])
  const { child, ready, ended } = program(t, url, `${AS_TSX}; await Sandbox.with({}, ready)`)
  await ready
  const noted = once(child.stdout, 'data')
  child.kill('SIGINT')
  const first = await Promise.race([Promise.all([asked, noted]), ended.then(() => undefined)])
  assert.ok(first, 'it ended before it asked for the delete')
  child.kill('SIGINT')
  await Promise.race([once(child.stdout, 'data'), ended])
  // The program must still be there to ask again.
  refuse('host_busy', 429)(...first[0])
  assert.deepEqual(
    [await ended, lines()],
    [
      [null, 'SIGINT'],
      [...WHOLE, WHOLE[1]],
    ],
  )
})

test('a later interrupt ends the program without waiting for the delete', async (t) => {
  const { url } = await serve(t, [sandbox, () => undefined])
  const { child, ready, ended } = program(t, url, 'await Sandbox.with({}, ready)')
  await ready
  const began = Date.now()
  const timer = setInterval(() => child.kill('SIGINT'), 100)
  t.after(() => clearInterval(timer))
  assert.deepEqual(await ended, [null, 'SIGINT'])
  assert.ok(Date.now() - began < 9000)
})

test('a library that raises the signal again, as signal-exit does, leaves no sandbox', async (t) => {
  const { url, lines } = await serve(t, [sandbox, noContent])
  const text = `process.on('SIGINT', function own() {
      if (process.listeners('SIGINT').length > 1) return
      process.off('SIGINT', own)
      process.kill(process.pid, 'SIGINT')
    })
    await Sandbox.with({}, ready)`
  const { child, ready, ended } = program(t, url, text)
  await ready
  child.kill('SIGINT')
  assert.deepEqual([await ended, lines()], [[null, 'SIGINT'], WHOLE])
})
