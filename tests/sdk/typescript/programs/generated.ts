/** A client that has nothing of the SDK: api.d.ts is what openapi-typescript makes by default. */
import assert from 'node:assert/strict'
import createClient from 'openapi-fetch'
import type { paths } from './api.js'

const api = createClient<paths>({
  baseUrl: process.env.BULKHEAD_URL,
  headers: { Authorization: `Bearer ${process.env.BULKHEAD_API_KEY ?? ''}` },
})

const created = await api.POST('/api/v1/sandboxes', { body: { labels: { by: 'generated' } } })
assert.ok(created.data, created.error?.message)
const path = { id: created.data.id }

const written = await api.PUT('/api/v1/sandboxes/{id}/files', {
  params: { path, query: { path: '/tmp/a b' } },
  body: 'hello',
  // Otherwise openapi-fetch sends every body as JSON.
  bodySerializer: (body) => body,
  headers: { 'Content-Type': 'application/octet-stream' },
})
assert.equal(written.data?.size, 5)

const ran = await api.POST('/api/v1/sandboxes/{id}/run', {
  params: { path },
  body: { argv: ['cat', '/tmp/a b'] },
})
assert.deepEqual([ran.data?.exit_code, ran.data?.stdout], [0, 'hello'])

for (const [label, wanted] of [
  ['by=generated', [path.id]],
  ['by=another', []],
] as const) {
  const listed = await api.GET('/api/v1/sandboxes', { params: { query: { label: [label] } } })
  assert.deepEqual(
    listed.data?.sandboxes.map((each) => each.id),
    wanted,
  )
}
await api.DELETE('/api/v1/sandboxes/{id}', { params: { path } })
