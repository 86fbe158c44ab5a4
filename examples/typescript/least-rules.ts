// Lets a command try a URL with nothing allowed, asks why it failed, and allows just that request.
//
//   eval "$(sudo bulkhead env)" && npx tsx least-rules.ts https://example.com/
import { Sandbox } from 'bulkhead-sdk'

const url = process.argv[2] ?? 'https://example.com/'
const command = ['curl', '--silent', '--fail', '--output', '/dev/null', url]

await using box = await Sandbox.create()
console.log('at first:', (await box.run(command)).exitCode === 0 ? 'allowed' : 'denied')

const decision = await box.egress.check(`GET ${url}`)
console.log(decision.message)

await box.egress.add({ allow: [`GET ${url}`] })
await box.run(command, { check: true })
console.log('with one rule: allowed')
