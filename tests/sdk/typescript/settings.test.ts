/** Which API a client talks to, and with which key. */
import assert from 'node:assert/strict'
import { mkdirSync, writeFileSync } from 'node:fs'
import { type TestContext, test } from 'node:test'
import { Client } from 'bulkhead-sdk'
import { findSettings } from '../dist/node/settings.js'
import { scratch } from './server.js'

const context = (host: string, key: string) => ({
  BULKHEAD_URL: `https://${host}`,
  BULKHEAD_API_KEY: key,
  BULKHEAD_CA_CERT: '',
  BULKHEAD_SEAL_KEY: `seal-${key}`,
})
const SAVED = {
  format: 1,
  current: 'home',
  contexts: {
    office: context('o.test', 'o'),
    old: context('h.test', 'old'),
    home: context('h.test', 'h'),
  },
}

function home(t: TestContext, text = JSON.stringify(SAVED)): string {
  const path = scratch(t)
  mkdirSync(`${path}/.config/bulkhead`, { recursive: true })
  writeFileSync(`${path}/.config/bulkhead/contexts.json`, text)
  return path
}

test("the order is the CLI's, and a key goes only to its own address", (t) => {
  const HOME = home(t, `\ufeff${JSON.stringify(SAVED, null, 2).replaceAll('\n', '\r\n')}`)
  const set = context('e.test', 'e')
  const cases: [Parameters<typeof findSettings>[0], object, string][] = [
    [{}, {}, 'https://h.test h seal-h'],
    [{}, { BULKHEAD_URL: '', BULKHEAD_API_KEY: '' }, 'https://h.test h seal-h'],
    [{}, set, 'https://e.test e seal-e'],
    [{}, { ...set, BULKHEAD_CONTEXT: 'office' }, 'https://o.test o seal-o'],
    [{}, { ...set, BULKHEAD_CONTEXT: 'none' }, 'https://e.test e seal-e'],
    [{ context: 'old' }, { BULKHEAD_CONTEXT: 'office' }, 'https://h.test old seal-old'],
    [{}, { BULKHEAD_URL: 'https://h.test/' }, 'https://h.test/ h seal-h'],
    [{}, { BULKHEAD_URL: 'https://o.test', BULKHEAD_SEAL_KEY: 'mine' }, 'https://o.test o mine'],
    [{}, { BULKHEAD_URL: 'https://x.test' }, 'https://x.test  '],
    [{ url: 'https://x.test' }, set, 'https://x.test  '],
    [{ url: 'https://x.test', context: 'home' }, {}, 'https://x.test  '],
    [{ url: 'https://o.test' }, set, 'https://o.test o seal-o'],
    [{ url: 'https://x.test' }, { BULKHEAD_API_KEY: 'e' }, 'https://x.test e '],
    [{ apiKey: 'mine' }, set, 'https://e.test mine seal-e'],
  ]
  for (const [given, variables, wanted] of cases) {
    const { url, apiKey, sealKey } = findSettings(given, { HOME, ...variables })
    assert.equal([url, apiKey, sealKey].join(' '), wanted)
  }
  assert.equal(
    findSettings({}, { XDG_CONFIG_HOME: `${HOME}/.config`, BULKHEAD_PROJECT: 'shop' }).project,
    'shop',
  )
})

test('a wrong setting is named', (t) => {
  const HOME = home(t)
  assert.throws(() => findSettings({}, {}), /set BULKHEAD_URL/)
  assert.throws(() => findSettings({}, { HOME, BULKHEAD_API_KEY: 'k' }), /set BULKHEAD_URL/)
  assert.throws(() => findSettings({}, { HOME, BULKHEAD_STATE_DIR: '/srv' }), /set BULKHEAD_URL/)
  assert.throws(
    () => findSettings({ context: 'constructor' }, { HOME }),
    /no context "constructor"/,
  )
  assert.throws(() => findSettings({ caCert: '/etc/ca.pem' }, { HOME }), /PEM, not a path/)
  assert.throws(
    () => findSettings({}, { HOME: home(t, '{"the-key') }),
    /contexts.json is not valid JSON$/,
  )
  assert.throws(() => findSettings({}, { HOME: home(t, '{"format":2}') }), /format 1/)
  assert.throws(() => new Client({ url: 'localhost:8470', apiKey: 'k' }), /must look like/)
})
