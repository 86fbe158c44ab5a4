/** Run by tests/bench/sdk_typescript.py, with a sandbox's id. It prints its measurements as JSON. */
import { randomBytes, randomUUID } from 'node:crypto'
import { rmSync, statSync } from 'node:fs'
import { Client } from 'bulkhead-sdk'

const [ROUNDS, WARM_UP, MIB] = [300, 100, 1 << 20]
const client = new Client()
const box = await client.sandboxes.get(process.argv[2])

async function bare(headers = {}) {
  const response = await fetch(`${client.url}/api/v1/sandboxes/${box.id}/run`, {
    method: 'POST',
    headers: { Authorization: `Bearer ${process.env.BULKHEAD_API_KEY ?? ''}`, ...headers },
    body: JSON.stringify({ shell: 'true' }),
  })
  if (!response.ok) throw new Error(await response.text())
  await response.json()
}

/** The order turns, since a request pays for what the one before has left the server to do. */
async function alternate(...trials: (() => Promise<unknown>)[]): Promise<number[][]> {
  const seconds = trials.map((): number[] => [])
  for (let round = -WARM_UP; round < ROUNDS; round++)
    for (const step of trials.keys()) {
      const at = (step + round + WARM_UP) % trials.length
      const started = performance.now()
      await trials[at]()
      if (round >= 0) seconds[at].push((performance.now() - started) / 1000)
    }
  return seconds
}

/** Moves a file in as a stream, and then out and in again as a tree. Returns the most memory so far. */
async function transfer(mib: number): Promise<number> {
  const piece = randomBytes(MIB)
  let left = mib
  const pieces = new ReadableStream<Uint8Array>({
    pull: (controller) =>
      left-- > 0 ? controller.enqueue(Buffer.from(piece)) : controller.close(),
  })
  await box.files.write('/root/tree/large', pieces)
  await box.files.download('/root/tree', 'tree')
  await box.files.remove('/root/tree', { recursive: true })
  await box.files.upload('tree', '/root/tree')
  rmSync('tree', { recursive: true })
  await box.files.download('/root/tree/large', 'large')
  if (statSync('large').size !== mib * MIB) throw new Error('the file has not come back whole')
  rmSync('large')
  await box.files.remove('/root/tree', { recursive: true })
  return process.resourceUsage().maxRSS / 1024
}

const [sdk, plain, keyed] = await alternate(
  () => box.run('true', { check: true }),
  () => bare(),
  () => bare({ 'Idempotency-Key': randomUUID() }),
)
const memory = [await transfer(256), await transfer(1024)]
const results = await Promise.allSettled(
  Array.from({ length: 200 }, (_, at) => box.run(['echo', `${at}`])),
)
const succeeded = results.filter(
  (each, at) => each.status === 'fulfilled' && each.value.stdout === `${at}\n`,
).length
console.log(JSON.stringify({ sdk, plain, keyed, succeeded, memory }))
