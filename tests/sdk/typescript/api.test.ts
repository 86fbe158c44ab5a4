/** The SDK against the OpenAPI document, and as a bundle for browsers. */
import assert from 'node:assert/strict'
import { readdirSync, readFileSync } from 'node:fs'
import { test } from 'node:test'
import { gzipSync } from 'node:zlib'
import * as sdk from 'bulkhead-sdk'
import { build } from 'esbuild'
import { errorFor } from '../dist/codes.js'
import { camelName, snakeName, VERBATIM } from '../dist/names.js'
import { CHECKOUT } from './server.js'

interface Schema {
  $ref?: string
  type?: string
  properties?: Record<string, Schema>
  enum?: sdk.ErrorCode[]
}

const text = readFileSync(`${CHECKOUT}/services/api/openapi.json`, 'utf8')
const document = JSON.parse(text) as {
  paths: Record<string, object>
  components: { schemas: Record<string, Schema> }
}

/** Every member of every object in the document. */
function members(): [string, Schema][] {
  const found: [string, Schema][] = []
  JSON.parse(text, (name, value: Record<string, Schema>) => {
    if (name === 'properties') found.push(...Object.entries(value))
    return value
  })
  return found
}

function withoutCall(paths: Record<string, object>): string[] {
  const files = readdirSync('dist').filter((name) => name.endsWith('.js'))
  const code = files.map((name) => readFileSync(`dist/${name}`, 'utf8')).join()
  const calls = [...code.matchAll(/transport\s*\.\w+\(\s*'([A-Z]+ \/[^']*)'/g)].map(
    ([, route]) => route,
  )
  return Object.entries(paths)
    .flatMap(([path, item]) =>
      Object.keys(item).map((verb) => `${verb.toUpperCase()} ${path.replace('/api/v1', '')}`),
    )
    .filter((route) => !route.startsWith('PARAMETERS') && !calls.includes(route))
}

test('every operation has a call', () => {
  assert.deepEqual(withoutCall(document.paths), [])
  assert.deepEqual(withoutCall({ '/api/v1/pools': { get: {}, put: {} } }), ['PUT /pools'])
})

test('every error code has an exported class of its own', () => {
  const codes = document.components.schemas.Error.properties?.code.enum ?? []
  const classes = new Set(codes.map((code) => errorFor(code, '').constructor))
  const exported = Object.values<unknown>(sdk).filter((each) => each !== sdk.BulkheadError)
  assert.ok(codes.includes('not_found'))
  assert.equal(exported.filter((each) => classes.has(each as () => void)).length, codes.length)
})

test("every member's name survives camelCase", () => {
  assert.deepEqual(
    members().filter(([name]) => snakeName(camelName(name)) !== name),
    [],
  )
})

test("exactly the members whose keys are someone's data keep their spelling", () => {
  const resolved = members().map(([name, schema]) => {
    const { type, properties } =
      (document.components.schemas[schema.$ref?.split('/').pop() ?? ''] as Schema | undefined) ??
      schema
    return { name, isFree: type === 'object' && !properties, hasNames: !!properties }
  })
  assert.deepEqual(
    resolved.filter(({ name, isFree }) => isFree && !VERBATIM.includes(name)),
    [],
  )
  assert.deepEqual(
    resolved.filter(({ name, hasNames }) => hasNames && VERBATIM.includes(name)),
    [],
  )
})

async function bundle(names: string) {
  const { outputFiles } = await build({
    stdin: { contents: `export { ${names} } from 'bulkhead-sdk'`, resolveDir: '.' },
    bundle: true,
    splitting: true,
    minify: true,
    format: 'esm',
    platform: 'browser',
    outdir: 'bundle',
    write: false,
  })
  const sealing = outputFiles.filter((file) => file.path.includes('/seal-'))
  const first = outputFiles
    .filter((file) => !sealing.includes(file))
    .map((file) => file.text)
    .join('')
  return { first, sealing, size: gzipSync(first).length }
}

test('a bundle for browsers is small, has nothing of Node, and loads HPKE later', async () => {
  const { first, sealing, size } = await bundle('Client, Sandbox')
  assert.ok(size < 16 * 1024, `it has ${size} bytes`)
  assert.doesNotMatch(first, /node:|process\.|HPKE/)
  assert.match(sealing[0].text, /bulkhead secret 1/)
})

test('a bundle leaves out what is not imported', async () => {
  assert.doesNotMatch((await bundle('Sandbox')).first, /\/offboard/)
  assert.doesNotMatch((await bundle('NotFound')).first, /\/sandboxes/)
  assert.match((await bundle('Client')).first, /\/offboard/)
})
