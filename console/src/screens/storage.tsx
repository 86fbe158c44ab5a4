/** Snapshots, volumes and pools. */
import type { Client, Pool, Snapshot, Volume } from 'bulkhead-sdk'
import { useViewer } from '../app/context'
import { href } from '../app/router'
import { useLive, usePolled } from '../data/load'
import { usePaged } from '../data/paged'
import { mib, size, titleOf, visible } from '../text/format'
import { Button } from '../ui/button'
import { ask, confirm } from '../ui/dialog'
import { Field } from '../ui/form'
import { Page } from '../ui/page'
import { Empty } from '../ui/states'
import { actions, Table } from '../ui/table'
import { Ago, Badge, SandboxLink } from '../ui/values'

const POOLS_MS = 3000

export function DeleteSnapshot({ client, snapshot }: { client: Client; snapshot: Snapshot }) {
  const { may } = useViewer()
  const remove = () =>
    confirm(`Delete the snapshot ${titleOf(snapshot)}?`, {
      submit: 'Delete',
      consequence: 'Nothing can start from it or roll back to it afterwards.',
      action: () => client.snapshots.delete(snapshot.id),
    })
  return may.dispose(snapshot) ? (
    <Button icon="trash" label={`Delete ${titleOf(snapshot)}`} onClick={remove} />
  ) : null
}

export function Snapshots() {
  const { client, may } = useViewer()
  const snapshots = usePaged((signal) => client.snapshots.list({ signal }), [])
  const offer = (snapshot: Snapshot) => (
    <>
      {may.enter(snapshot) && (
        <a class="button" href={href(['sandboxes', 'new'], { snapshot: snapshot.id })}>
          Start
        </a>
      )}
      <DeleteSnapshot client={client} snapshot={snapshot} />
    </>
  )
  return (
    <Page
      title="Snapshots"
      lead="A sandbox's disk and memory at one moment. A snapshot outlives its sandbox."
    >
      <Table<Snapshot>
        label="Snapshots"
        of={snapshots}
        keyOf={({ id }) => id}
        empty={
          <Empty icon="camera" title="No snapshots yet">
            Open a <a href={href(['sandboxes'])}>sandbox</a>, and choose “Take a snapshot”.
          </Empty>
        }
        columns={[
          { title: 'Name', cell: (each) => <strong>{visible(titleOf(each))}</strong> },
          {
            title: 'Of',
            extra: true,
            cell: ({ sandbox }) => (sandbox ? <SandboxLink id={sandbox} /> : 'An import'),
          },
          {
            title: 'Holds',
            width: 9.5,
            extra: true,
            cell: ({ memory }) => (memory ? 'Disk and memory' : 'Only the disk'),
          },
          { title: 'Owner', width: 8, extra: true, cell: ({ owner }) => owner },
          { title: 'Taken', width: 8, cell: ({ createdAt }) => <Ago time={createdAt} /> },
          may.use && actions(7.5, offer),
        ]}
      />
    </Page>
  )
}

export function Volumes() {
  const { client, may } = useViewer()
  const volumes = useLive((signal) => client.volumes.list({ signal }), [])
  const create = () =>
    ask('New volume', {
      submit: 'Create volume',
      onSubmit: (values) =>
        client.volumes.create(values.text('name'), { sizeMib: values.number('size') }),
      children: (
        <div class="fields">
          <Field label="Name" name="name" required />
          <Field label="Size (MiB)" name="size" type="number" min={1} placeholder="Default" />
        </div>
      ),
    })
  const remove = ({ id, name }: Volume) =>
    confirm(`Delete the volume ${name}?`, {
      submit: 'Delete',
      consequence: 'All its files are lost.',
      action: () => client.volumes.delete(id),
    })
  const narrow = ({ id, name }: Volume) =>
    ask(`Narrow ${name}`, {
      submit: 'Mark the volume',
      onSubmit: (values) => client.volumes.narrow(id, values.text('profile')),
      children: (
        <Field
          label="Profile"
          name="profile"
          required
          hint="Each sandbox that mounts it has only what this allows too. Only an admin undoes it."
        />
      ),
    })
  const widen = ({ id, name }: Volume) =>
    confirm(`Widen ${name}?`, {
      submit: 'Widen',
      consequence: 'A sandbox that mounts it can send its files out.',
      action: () => client.volumes.widen(id),
    })
  const marks = (volume: Volume) =>
    volume.narrowed ? (
      <>
        {volume.narrowed.map(({ profile }) => profile).join(', ')}{' '}
        {may.manageProject && (
          <Button label={`Widen ${volume.name}`} onClick={() => widen(volume)}>
            Widen
          </Button>
        )}
      </>
    ) : (
      may.use && (
        <Button label={`Narrow ${volume.name}`} onClick={() => narrow(volume)}>
          Narrow
        </Button>
      )
    )
  const holders = ({ sandboxes }: Volume) =>
    sandboxes.map((id) => (
      <span key={id}>
        <SandboxLink id={id} />{' '}
      </span>
    ))
  return (
    <Page
      title="Volumes"
      lead="Disks that outlive the sandboxes that mount them."
      actions={
        may.use && (
          <Button tone="primary" icon="plus" onClick={create}>
            New volume
          </Button>
        )
      }
    >
      <Table<Volume>
        label="Volumes"
        of={volumes}
        keyOf={({ id }) => id}
        empty={
          <Empty icon="disk" title="No volumes yet">
            Create one, and mount it with <code>bulkhead create --volume NAME:/path</code>.
          </Empty>
        }
        columns={[
          { title: 'Name', cell: ({ name }) => <strong>{visible(name)}</strong> },
          { title: 'Size', width: 7, cell: ({ sizeMib }) => mib(sizeMib) },
          { title: 'Marks', extra: true, cell: marks },
          { title: 'Mounted by', extra: true, cell: holders },
          {
            title: 'Created',
            width: 9,
            extra: true,
            cell: ({ createdAt }) => <Ago time={createdAt} />,
          },
          may.use &&
            actions(3.5, (each) => (
              <Button icon="trash" label={`Delete ${each.name}`} onClick={() => remove(each)} />
            )),
        ]}
      />
    </Page>
  )
}

export function Pools() {
  const { client } = useViewer()
  const pools = usePolled((signal) => client.pools({ signal }), [], POOLS_MS)
  return (
    <Page title="Pools" lead="Sandboxes that have started already, so that a create need not wait.">
      <Table<Pool>
        label="Pools"
        of={pools}
        keyOf={(each) => `${each.template} ${size(each)} ${each.diskMib}`}
        empty={
          <Empty icon="bolt" title="This host has no pools">
            Its operator adds one with <code>sudo bulkhead pool set</code>.
          </Empty>
        }
        columns={[
          { title: 'Template', cell: ({ template }) => <strong>{visible(template)}</strong> },
          {
            title: 'Size',
            extra: true,
            cell: (each) => `${size(each)}, ${mib(each.diskMib)} disk`,
          },
          {
            title: 'Ready',
            width: 7,
            cell: (each) => (
              <Badge tone={each.ready < each.size ? 'warn' : 'good'}>
                {each.ready} of {each.size}
              </Badge>
            ),
          },
          {
            title: 'Problem',
            cell: ({ problem = '' }) => <span title={visible(problem)}>{visible(problem)}</span>,
          },
        ]}
      />
    </Page>
  )
}
