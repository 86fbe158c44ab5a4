// Usage: node node.mjs SCENARIO [ARGUMENT]...
// Programs for E2B's JavaScript SDK. They know nothing of Bulkhead.
import assert from 'node:assert/strict'
import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { CommandExitError, Sandbox, Secret, Template, Volume } from 'e2b'

const output = async (sandbox, script) => (await sandbox.commands.run(script)).stdout

const scenarios = {
  async commands(created) {
    const sandbox = await Sandbox.connect(created.sandboxId)
    const pieces = []
    await sandbox.commands.run(String.raw`printf '\xe2\x82'; sleep 0.3; printf '\xac'`, {
      onStdout: (text) => void pieces.push(text),
    })
    assert.deepEqual(pieces, ['€'])
    await assert.rejects(sandbox.commands.run('exit 3'), CommandExitError)

    const count = await sandbox.commands.run('wc -c', { background: true, stdin: true })
    await sandbox.commands.sendStdin(count.pid, 'typed')
    await sandbox.commands.closeStdin(count.pid)
    assert.equal((await count.wait()).stdout, '5\n')

    const shown = []
    const onData = (data) => void shown.push(data)
    const terminal = await sandbox.pty.create({ cols: 99, rows: 30, onData })
    await sandbox.pty.sendInput(terminal.pid, Buffer.from('stty size; exit\n'))
    await terminal.wait()
    assert.match(Buffer.concat(shown).toString(), /30 99/)
  },

  async files(sandbox) {
    const data = randomBytes(300_000)
    for (const options of [{}, { gzip: true }, { useOctetStream: true }]) {
      await sandbox.files.write('deep/data', new Blob([data]), options)
      assert.deepEqual(Buffer.from(await sandbox.files.read('deep/data', { format: 'bytes' })), data)
      await sandbox.files.remove('deep')
    }
    const headers = { 'Content-Type': 'application/octet-stream' }
    await fetch(await sandbox.uploadUrl('sent'), { method: 'POST', headers, body: 'signed' })
    assert.equal(await (await fetch(await sandbox.downloadUrl('sent'))).text(), 'signed')

    await output(sandbox, 'ln -s sent link')
    assert.match((await sandbox.files.getInfo('link')).symlinkTarget, /sent$/)
    const seen = Promise.withResolvers()
    const watch = await sandbox.files.watchDir('.', seen.resolve)
    await sandbox.files.write('new', '')
    assert.equal((await seen.promise).name, 'new')
    await watch.stop()
  },

  async lifecycle(sandbox) {
    const sleeper = await sandbox.commands.run('sleep 900', { background: true, timeoutMs: 0 })
    await sleeper.disconnect()
    const [fork] = await sandbox.fork()
    assert.equal(await output(fork, 'echo $E2B_SANDBOX_ID; pidof sleep'), `${fork.sandboxId}\n${sleeper.pid}\n`)
    await fork.kill()
    await assert.rejects(output(fork, 'true'), /not found|not running/)

    assert.deepEqual([await sandbox.pause(), await sandbox.pause()], [true, false])
    await sandbox.connect()
    assert.equal(await output(sandbox, 'pidof sleep'), `${sleeper.pid}\n`)
    await output(sandbox, 'echo kept > file')
    await sandbox.pause({ keepMemory: false })
    await sandbox.connect()
    assert.equal(await output(sandbox, 'cat file; pidof sleep || echo gone'), 'kept\ngone\n')
  },

  // The test looks at what api.test received.
  async building(_, image, directory) {
    writeFileSync(`${directory}/page`, 'copied')
    const template = Template({ fileContextPath: directory })
      .fromImage(image)
      .setEnvs({ A: 'set' })
      .copy('page', '/home/user/')
      .runCmd('echo " $A" >>page')
    await Template.build(template, 'built', { cpuCount: 1, memoryMB: 128 })
    const volume = await Volume.create('shared')
    await volume.writeFile('/given', 'outside')
    const sandbox = await Sandbox.create('built', { volumeMounts: { '/data': volume } })
    assert.equal(await output(sandbox, 'cat page /data/given; echo in >/data/made'), 'copied set\noutside')
    await sandbox.kill()
    assert.equal(await volume.readFile('/made'), 'in\n')
    assert.equal(await Volume.destroy(volume.volumeId), true)
  },

  async secrets(sandbox) {
    await Secret.create('Token', 'the-first-value')
    const headers = { Authorization: `Bearer ${Secret.fill('Token')}`, 'X-Plain': 'a-literal-value' }
    await sandbox.updateNetwork({ rules: { 'api.test': [{ transform: { headers } }] } })
    assert.equal(await output(sandbox, 'curl -sS https://api.test/hello'), 'hello')
    assert.equal((await Secret.update('Token', 'the-second-value')).version, 2)
    assert.doesNotMatch(await output(sandbox, 'curl -sSi https://api.test/echo; env'), /-value/)
    await sandbox.updateNetwork({})
    await output(sandbox, 'curl -ksS https://api.test/hello')
    assert.deepEqual([await Secret.destroy('Token'), await Secret.exists('Token')], [true, false])
  },
}

const sandbox = await Sandbox.create()
await scenarios[process.argv[2]](sandbox, ...process.argv.slice(3))
await sandbox.kill()
