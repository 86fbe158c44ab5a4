/** Trees on disk: what is packed, and what a hostile guest's archive can do. */
import assert from 'node:assert/strict'
import { execFileSync } from 'node:child_process'
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { dirname } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { type TestContext, test } from 'node:test'
import { type CopyOptions, IncompleteCopy } from 'bulkhead-sdk'
import { type Header, pack } from 'tar-stream'
import { json, noContent, refuse, scratch, serve, serveSandbox } from './server.js'

type Member = Partial<Header> & { name: string }

const file = (name: string, mode = 0o644): Member => ({ name, mode })
const directory = (name: string, mode = 0o755): Member => ({ name, mode, type: 'directory' })
const link = (name: string, linkname: string): Member => ({ name, linkname, type: 'symlink' })

async function tar(...members: Member[]): Promise<Buffer> {
  const archive = pack()
  for (const member of members) archive.entry(member, member.type ? '' : 'guest')
  archive.finalize()
  return buffer(archive as AsyncIterable<Uint8Array>)
}

function write(top: string, ...paths: string[]): void {
  for (const path of paths) {
    mkdirSync(dirname(`${top}/${path}`), { recursive: true })
    writeFileSync(`${top}/${path}`, 'mine')
  }
}

const listing = (top: string) =>
  execFileSync('find', ['-mindepth', '1', '-printf', '%P\n'], { cwd: top })
    .toString()
    .split('\n')
    .filter(Boolean)
    .sort()

/** Returns the names that it has left out. */
async function download(t: TestContext, archive: Buffer, to: string, options?: CopyOptions) {
  const { box } = await serveSandbox(t, [
    json({ type: 'directory', mode: '0755' }),
    (response) => response.end(archive),
  ])
  try {
    await box.files.download('/tree', to, options)
    return []
  } catch (error) {
    if (!(error instanceof IncompleteCopy)) throw error
    return error.problems.map((line) => line.split(' ')[0]).sort()
  }
}

test('an honest tree arrives whole, but without setuid', async (t) => {
  const to = `${scratch(t)}/new/out`
  const long = `a/${'ü'.repeat(100)}`
  const members = [
    directory('./'),
    link('./up', 'a/../a/b'),
    directory('./a/', 0o2555),
    { ...file('./a/b', 0o6755), mtime: new Date(5000) },
    file(long),
    link('a/c', '../up'),
    link('dangling', 'free'),
  ]
  assert.deepEqual(await download(t, await tar(...members), to), [])
  assert.deepEqual(
    [
      readFileSync(`${to}/a/c`, 'utf8'),
      readlinkSync(`${to}/dangling`),
      existsSync(`${to}/${long}`),
    ],
    ['guest', 'free', true],
  )
  const [top, inner] = [statSync(`${to}/a`), statSync(`${to}/a/b`)]
  assert.deepEqual([top.mode & 0o7700, inner.mode & 0o7700, inner.mtimeMs], [0o700, 0o700, 5000])
})

test('no name leads out of the destination', async (t) => {
  const top = scratch(t)
  const attempts = [
    [file('../escaped')],
    [file(`${top}/escaped`)],
    [directory('a'), file('a/../../escaped')],
    [link('a', top), file('a/escaped')],
    [link('a', '..'), directory('a'), file('a/escaped')],
    [{ ...file('x'), pax: { 'GNU.sparse.name': '../escaped' } }],
    [link('.', top), file('escaped')],
  ]
  for (const [at, members] of attempts.entries())
    await assert.rejects(download(t, await tar(...members), `${top}/${at}`), {
      code: 'guest_failed',
    })
  assert.deepEqual(
    listing(top).filter((each) => each.includes('escaped')),
    [],
  )

  // The control: a trusting unpacker lets the same archive out.
  execFileSync('tar', ['--absolute-names', '-x'], {
    cwd: `${top}/0`,
    input: await tar(...attempts[0]),
  })
  assert.ok(existsSync(`${top}/escaped`))
})

test('links that may lead out, hard links and devices are left out', async (t) => {
  const to = scratch(t)
  write(to, 'private')
  const hostile: Member[] = [
    link('absolute', '/etc/passwd'),
    link('above', '../x'),
    link('through', 'd/back/..'),
    link('chain', 'absolute'),
    link('loop', 'loop'),
    link('empty', ''),
    link('later', 'free/../x'),
    link('existing', 'private'),
    link('hooks', '.GIT/hooks'),
    { name: 'hard', type: 'link', linkname: 'private' },
    { name: 'device', type: 'character-device', devmajor: 1, devminor: 3 },
    { name: 'fifo', type: 'fifo' },
  ]
  const archive = await tar(directory('d'), link('d/back', '..'), ...hostile, file('last'))
  assert.deepEqual(await download(t, archive, to), hostile.map((each) => each.name).sort())
  assert.deepEqual(listing(to), ['d', 'd/back', 'last', 'private'])
})

test('a link that was there is not followed', async (t) => {
  const top = scratch(t)
  write(top, 'outside/file', 'out/other')
  symlinkSync('../outside/file', `${top}/out/file`)
  symlinkSync('../outside', `${top}/out/directory`)
  await assert.rejects(
    download(
      t,
      await tar(file('file'), directory('directory'), file('directory/file')),
      `${top}/out`,
    ),
    /in the way/,
  )
  assert.deepEqual(
    [readFileSync(`${top}/outside/file`, 'utf8'), readFileSync(`${top}/out/file`, 'utf8')],
    ['mine', 'guest'],
  )
})

test('a repository is neither changed nor taken over, but may be copied to a new directory', async (t) => {
  const top = scratch(t)
  write(top, '.git/config', 'src/a', 'bare/HEAD', 'bare/objects/a', 'bare/refs/a')
  const git = (name: string) => [directory(name), file(`${name}/config`)]
  const archive = await tar(
    ...git('.git'),
    ...git('.Git.'),
    ...git('GIT~1'),
    ...git('.g\u200cit'),
    ...git('bare'),
    directory('src'),
    ...git('src/.git'),
    file('src/b'),
  )
  const before = listing(top)
  assert.deepEqual(await download(t, archive, top), [
    '.Git.',
    '.git',
    '.g\u200cit',
    'GIT~1',
    'bare',
    'src/.git',
  ])
  assert.deepEqual(listing(top), [...before, 'src/b'].sort())
  assert.equal(readFileSync(`${top}/.git/config`, 'utf8'), 'mine')
  for (const to of ['.git', '.git/hooks/new', 'bare/hooks'])
    await assert.rejects(download(t, archive, `${top}/${to}`), { code: 'conflict' })
  assert.deepEqual(await download(t, await tar(...git('.git')), `${top}/new`), [])
})

test("what is excluded stays out, and the guest's report is passed on", async (t) => {
  const to = scratch(t)
  const archive = Buffer.concat([
    await tar(file('.env'), file('kept')),
    Buffer.from('secret\x1b is left out\n'),
  ])
  assert.deepEqual(await download(t, archive, to, { exclude: ['.env'] }), ['secret?'])
  assert.deepEqual(listing(to), ['kept'])
})

test('an archive that is cut short leaves no half of a file', async (t) => {
  const to = scratch(t)
  const archive = await tar(file('a'))
  await assert.rejects(
    download(t, Buffer.concat([archive.subarray(0, 514), Buffer.alloc(1)]), to),
    /broken archive/,
  )
  await assert.rejects(download(t, Buffer.alloc(40_000, 'x'), to), /broken archive/)
  assert.deepEqual(listing(to), [])
})

test('holes stay holes', async (t) => {
  const top = scratch(t)
  execFileSync(
    'sh',
    ['-ec', 'mkdir in; truncate -s 1M in/a; echo middle >>in/a; truncate -s 64M in/a'],
    { cwd: top },
  )
  const archive = execFileSync('tar', ['--format=pax', '--sparse', '-C', `${top}/in`, '-c', '.'])
  assert.deepEqual(await download(t, archive, `${top}/out`), [])
  assert.ok(readFileSync(`${top}/out/a`).equals(readFileSync(`${top}/in/a`)))
  assert.ok(statSync(`${top}/out/a`).blocks < 100)
})

test('a single file is cut off at the size that was listed', async (t) => {
  const to = `${scratch(t)}/file`
  const { box } = await serveSandbox(t, [
    json({ type: 'file', mode: '4755', size: 3 }),
    (response) => response.write('without end'),
  ])
  await assert.rejects(box.files.download('/file', to), IncompleteCopy)
  assert.deepEqual([readFileSync(to, 'utf8'), statSync(to).mode & 0o7000], ['wit', 0])
})

const names = (archive: Buffer) =>
  execFileSync('tar', ['-t'], { input: archive }).toString().replace(/\/$/gm, '').trim().split('\n')

test('an upload leaves out what is excluded, and follows no link', async (t) => {
  const top = scratch(t)
  write(
    top,
    'in/.env',
    'in/a/.env',
    'in/a/build',
    'in/a/x.o',
    'in/a/top',
    'in/build/b',
    'in/top',
    'in/!b',
    'outside/c',
  )
  symlinkSync('../outside', `${top}/in/link`)
  const { box, seen } = await serveSandbox(t, [noContent])
  await box.files.upload(`${top}/in`, '/to', { exclude: ['.env', 'build/', '*.o', '/top', '!b'] })
  assert.deepEqual(names(seen()[0].body), ['.', 'a', 'a/build', 'a/top', 'link'])
  await assert.rejects(box.files.upload(`${top}/in/link`, '/to'), /not below its own directory/)
})

test('a context follows .dockerignore, and is uploaded only once', async (t) => {
  const top = scratch(t)
  write(top, 'a/key.pem', 'docs/kept', 'docs/other', 'src/docs')
  writeFileSync(`${top}/Dockerfile`, '\ufeffFROM base\r\n')
  writeFileSync(
    `${top}/.dockerignore`,
    '\ufeff**/*.pem\r\n# src\r\n./docs/ \r\n!docs/kept\r\n.*\r\n',
  )
  const started = json({}, 202)
  const { client, seen } = await serve(t, [
    refuse('not_found', 404),
    noContent,
    started,
    json({}),
    started,
  ])
  await client.builds.start('t', { directory: top })
  await client.builds.start('t', { directory: top })
  assert.deepEqual(names(seen[1].body), ['Dockerfile', 'a', 'docs/kept', 'src', 'src/docs'])
  const context = execFileSync('sha256sum', { input: seen[1].body }).toString().slice(0, 64)
  assert.deepEqual(JSON.parse(seen[4].body.toString()), {
    template: 't',
    dockerfile: 'FROM base\r\n',
    context,
  })
  assert.equal(readdirSync(top).length, 5)
})
