/** A sandbox's snapshots and forks, as a tree. */
import type { Client, Sandbox, Snapshot } from 'bulkhead-sdk'
import { useState } from 'preact/hooks'
import { useViewer } from '../../app/context'
import { useLive } from '../../data/load'
import { titleOf, visible } from '../../text/format'
import { Button } from '../../ui/button'
import { confirm } from '../../ui/dialog'
import { Icon } from '../../ui/icons'
import { Card } from '../../ui/page'
import { When } from '../../ui/states'
import { toast } from '../../ui/toast'
import { Ago, SandboxLink, State } from '../../ui/values'
import { DeleteSnapshot } from '../storage'
import { fork, takeSnapshot } from './actions'
import type { ViewProps } from './view'

async function offspring(client: Client, id: string, signal: AbortSignal) {
  const [snapshots, forks] = await Promise.all([
    client.snapshots.list({ sandbox: id, signal }).all(),
    client.withOptions({ reason: undefined }).sandboxes.list({ forkedFrom: id, signal }).all(),
  ])
  const timeOf = (each: Snapshot | Sandbox) =>
    Date.parse(('info' in each ? each.info : each).createdAt)
  return [...snapshots, ...forks].sort((a, b) => timeOf(a) - timeOf(b))
}

function SnapshotNode({ snapshot, sandbox, client, isOpen }: ViewProps & { snapshot: Snapshot }) {
  const name = titleOf(snapshot)
  const rollBack = () =>
    confirm(`Roll back to ${name}?`, {
      submit: 'Roll back',
      consequence: `${visible(titleOf(sandbox.info))} loses all that has changed in its files and memory since then.`,
      action: async () => {
        await sandbox.rollback(snapshot.id)
        toast(`Rolled back to ${name}`)
      },
    })
  return (
    <li>
      <div class="node">
        <Icon name="camera" />
        <strong>{visible(name)}</strong>
        <span class="muted">
          snapshot, <Ago time={snapshot.createdAt} />
        </span>
        {isOpen && (
          <span class="row">
            <Button label={`Roll back to ${name}`} onClick={rollBack}>
              Roll back
            </Button>
            <DeleteSnapshot client={client} snapshot={snapshot} />
          </span>
        )}
      </div>
    </li>
  )
}

/** An admin's reason was for the parent, and opens no fork. */
function ForkNode({ sandbox }: { sandbox: Sandbox }) {
  const { client, may } = useViewer()
  const { id, info } = sandbox
  const [isShown, setShown] = useState(false)
  return (
    <li>
      <div class="node">
        <Icon name="fork" />
        <SandboxLink id={id} name={info.name} />
        <State of={info.state} />
        <span class="muted">
          fork, <Ago time={info.createdAt} />
        </span>
        <span class="row">
          <Button aria-expanded={isShown} onClick={() => setShown(!isShown)}>
            {isShown ? 'Collapse' : 'Expand'}
          </Button>
        </span>
      </div>
      {isShown && (
        <Branches sandbox={sandbox} client={client} isOpen={may.use && may.enter(info)} />
      )}
    </li>
  )
}

function Branches(props: ViewProps) {
  const { client, sandbox } = props
  return (
    <When of={useLive((signal) => offspring(client, sandbox.id, signal), [sandbox.id])}>
      {(nodes) => (
        <ul class="tree">
          {nodes.map((node) =>
            'info' in node ? (
              <ForkNode key={node.id} sandbox={node} />
            ) : (
              <SnapshotNode {...props} key={node.id} snapshot={node} />
            ),
          )}
          {nodes.length === 0 && (
            <li>
              <div class="node muted">No snapshots or forks yet.</div>
            </li>
          )}
        </ul>
      )}
    </When>
  )
}

export function Lineage(props: ViewProps) {
  const { sandbox, isOpen } = props
  const { forkedFrom } = sandbox.info
  const offers = (
    <div class="row">
      <Button icon="camera" onClick={() => takeSnapshot(sandbox)}>
        Take a snapshot
      </Button>
      <Button icon="fork" onClick={() => fork(sandbox)}>
        Fork
      </Button>
    </div>
  )
  return (
    <Card title="Snapshots and forks" aside={isOpen && offers}>
      <div>
        <div class="node">
          <Icon name="box" />
          <strong>{visible(titleOf(sandbox.info))}</strong>
          {forkedFrom && (
            <span class="muted">
              a fork of <SandboxLink id={forkedFrom} />
            </span>
          )}
        </div>
        <Branches {...props} />
      </div>
    </Card>
  )
}
