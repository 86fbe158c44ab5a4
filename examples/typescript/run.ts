// Runs a command in a new sandbox, and reads the file that it has written.
//
//   eval "$(sudo bulkhead env)" && npx tsx run.ts
import { Sandbox } from 'bulkhead-sdk'

await Sandbox.with({ labels: { example: 'run' } }, async (box) => {
  await box.files.write('/tmp/words', 'hello from a microVM\n')
  await box.run('tr a-z A-Z </tmp/words | tee /tmp/loud', {
    check: true,
    onStdout: (text) => process.stdout.write(text),
  })
  console.log(`${(await box.files.stat('/tmp/loud')).size} bytes`)
})
