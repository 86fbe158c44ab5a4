/** What a page does with the SDK. The system test bundles it, and calls it in Chromium. */
import { type BulkheadError, Client, type ClientOptions, FileNotFound } from 'bulkhead-sdk'

async function visit(options: ClientOptions, id: string) {
  const client = new Client(options)
  const box = await client.sandboxes.get(id)
  await client.secrets.set('page', { value: 'sealed-in-a-page', hosts: ['ok.test'] })
  await box.attachSecret('page')
  await box.files.write('/tmp/page', new Blob(['Grüße ']).stream())
  const { stdout } = await box.run('cat /tmp/page -; curl -s https://ok.test/hello', {
    input: 'and ',
  })
  const missing = await box.files
    .readText('/nowhere')
    .catch((error: unknown) => error instanceof FileNotFound)
  const disk = await box.files
    .upload('a', 'b')
    .catch((error: unknown) => (error as BulkheadError).code)
  return { stdout, missing, disk }
}

Object.assign(globalThis, { visit })
