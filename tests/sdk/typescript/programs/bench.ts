/** Run by tests/bench/sdk_typescript.py, with a sandbox's id and a measure. It prints JSON. */
import { randomBytes, randomUUID } from 'node:crypto'
import { rmSync, statSync } from 'node:fs'
import { Client } from 'bulkhead-sdk'

const [ROUNDS, WARM_UP, MIB] = [150, 30, 1 << 20]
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

/** Moves a file in as a stream, and out as part of a tree. Returns the most memory so far. */
async function transfer(mib: number): Promise<number> {
  const piece = randomBytes(MIB)
  let left = mib
  const pieces = new ReadableStream<Uint8Array>({
    pull: (controller) =>
      left-- > 0 ? controller.enqueue(Buffer.from(piece)) : controller.close(),
  })
  await box.files.write('/root/tree/large', pieces)
  await box.files.download('/root/tree', 'tree')
  if (statSync('tree/large').size !== mib * MIB) throw new Error('the file has not come back whole')
  rmSync('tree', { recursive: true })
  await box.files.remove('/root/tree', { recursive: true })
  return process.resourceUsage().maxRSS / 1024
}

const measures = {
  run: () =>
    alternate(
      () => box.run('true', { check: true }),
      () => bare(),
      () => bare({ 'Idempotency-Key': randomUUID() }),
    ),
  async many() {
    const runs = Array.from(
      { length: 200 },
      async (_, at) => (await box.run(['echo', `${at}`])).stdout === `${at}\n`,
    )
    return (await Promise.all(runs)).filter(Boolean).length / runs.length
  },
  memory: async () => [await transfer(128), await transfer(1024)],
}
console.log(JSON.stringify(await measures[process.argv[3] as keyof typeof measures]()))
