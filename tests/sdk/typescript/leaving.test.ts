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
  // The SDK stops listening once it has the signal.
  const text = `process.on('removeListener', () => console.log('noted')); await Sandbox.create(); process.exit(9)`
  const { child, ready, ended } = program(t, url, text)
  const request = await asked
  child.kill('SIGINT')
  await ready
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
