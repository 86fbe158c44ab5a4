/** What can be done to one sandbox. */
import type { Sandbox } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { href, navigate } from '../../app/router'
import { changed } from '../../data/changes'
import { plural, titleOf } from '../../text/format'
import { Button, Menu } from '../../ui/button'
import { ask, confirm } from '../../ui/dialog'
import { Field } from '../../ui/form'
import { toast } from '../../ui/toast'
import type { ViewProps } from './view'

const EVERYONE = '*'

export function fork(sandbox: Sandbox): void {
  ask(`Fork ${titleOf(sandbox.info)}`, {
    submit: 'Fork',
    onSubmit: async (values) => {
      const copies = await sandbox.fork(values.number('count'))
      toast(`Made ${plural(copies.length, 'fork')}`)
      navigate(href(['sandboxes', sandbox.id, 'snapshots']))
    },
    children: (
      <Field
        label="Copies"
        name="count"
        type="number"
        min={1}
        initial={1}
        hint="Each has its files, its running processes and its policy."
      />
    ),
  })
}

export function takeSnapshot(sandbox: Sandbox): void {
  ask('Take a snapshot', {
    submit: 'Take the snapshot',
    onSubmit: async (values) => {
      toast(
        `Took the snapshot ${titleOf(await sandbox.snapshot({ name: values.optional('name') }))}`,
      )
    },
    children: <Field label="Name" name="name" placeholder="Optional" />,
  })
}

export function whom(name: string) {
  return name === EVERYONE ? { project: true } : { user: name }
}

function share(sandbox: Sandbox, users: string[]): void {
  const others = users.filter((name) => name !== sandbox.info.owner)
  ask(`Share ${titleOf(sandbox.info)}`, {
    submit: 'Share',
    onSubmit: async (values) => {
      await sandbox.share(whom(values.text('whom')))
      navigate(href(['sandboxes', sandbox.id, 'details']))
    },
    children: (
      <Field
        label="With"
        name="whom"
        options={[...others, [EVERYONE, 'The whole project']]}
        hint="They can run commands in it and read its files, and cannot delete it."
      />
    ),
  })
}

export function Actions({ sandbox, client, isOpen }: ViewProps) {
  const { me, may } = useViewer()
  const { state, owner, quarantinedAt } = sandbox.info
  const name = titleOf(sandbox.info)
  const act = (verb: 'pause' | 'suspend' | 'resume') => () => sandbox[verb]().finally(changed)
  const offerShare = async () => {
    const users = await client.users.list().all()
    const here = users.filter(
      ({ grants, offboardedAt }) =>
        !offboardedAt && grants.some(({ project }) => project === me.project),
    )
    share(
      sandbox,
      here.map((each) => each.name),
    )
  }
  const reboot = () =>
    confirm(`Reboot ${name}?`, {
      submit: 'Reboot',
      consequence: 'Its processes end, and its files stay.',
      action: () => sandbox.reboot(),
    })
  const quarantine = () =>
    confirm(`Quarantine ${name}?`, {
      submit: 'Quarantine',
      consequence:
        'It loses the network and its secrets at once, and a snapshot keeps its memory. Only an admin can release it.',
      action: () => sandbox.quarantine(),
    })
  const release = () =>
    confirm(`Release ${name}?`, {
      submit: 'Release',
      consequence: 'It gets its policy and its secrets back.',
      action: () => sandbox.release(),
    })
  const widen = () =>
    confirm(`Widen ${name}?`, {
      submit: 'Widen',
      consequence:
        'It gets its whole policy back, and can send out the marked data that it has read.',
      action: () => sandbox.widen(),
    })
  const remove = () =>
    confirm(`Delete ${name}?`, {
      submit: 'Delete',
      consequence: 'Its files and processes are lost. Its snapshots, forks and records stay.',
      action: async () => {
        await sandbox.delete()
        toast(`Deleted ${name}`)
        navigate(href(['sandboxes']))
      },
    })

  if (quarantinedAt) return may.manageProject ? <Button onClick={release}>Release…</Button> : null
  return (
    <>
      {isOpen && ['paused', 'suspended'].includes(state) && (
        <Button tone="primary" onClick={act('resume')}>
          Resume
        </Button>
      )}
      {state === 'running' && <Button onClick={act('pause')}>Pause</Button>}
      {['running', 'paused'].includes(state) && <Button onClick={act('suspend')}>Suspend</Button>}
      <Menu title="More">
        {isOpen && (
          <>
            <Button onClick={() => fork(sandbox)}>Fork…</Button>
            <Button onClick={() => takeSnapshot(sandbox)}>Take a snapshot…</Button>
            <a class="button" href={href(['sandboxes', sandbox.id, 'snapshots'])}>
              Roll back…
            </a>
            {owner && may.dispose(sandbox.info) && <Button onClick={offerShare}>Share…</Button>}
            <Button onClick={reboot}>Reboot…</Button>
          </>
        )}
        {may.manageProject && sandbox.info.narrowed && <Button onClick={widen}>Widen…</Button>}
        <Button onClick={quarantine}>Quarantine…</Button>
        {may.dispose(sandbox.info) && (
          <Button tone="danger" onClick={remove}>
            Delete…
          </Button>
        )}
      </Menu>
    </>
  )
}
