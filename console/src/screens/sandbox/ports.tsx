/** The ports that a sandbox listens on, and links to them. Each has an origin of its own. */
import type { Sandbox } from 'bulkhead-sdk'
import { useState } from 'preact/hooks'
import { useLoad } from '../../data/load'
import { Button } from '../../ui/button'
import { showDialog } from '../../ui/dialog'
import { Field, Form } from '../../ui/form'
import { Icon } from '../../ui/icons'
import { Card } from '../../ui/page'
import { Empty } from '../../ui/states'
import { actions, Table } from '../../ui/table'
import { WhileRunning } from './awake'
import type { ViewProps } from './view'

const LINK_MS = 3_600_000

/** In the kernel's tables of sockets, the state 0A is LISTEN. */
async function listening(sandbox: Sandbox, signal: AbortSignal): Promise<number[]> {
  const { stdout } = await sandbox.commands.capture(['cat', '/proc/net/tcp', '/proc/net/tcp6'], {
    timeoutMs: 20_000,
    signal,
  })
  const found = stdout.matchAll(/^\s*\d+: \w+:(\w{4}) \w+:\w{4} 0A /gm)
  return [...new Set([...found].map(([, port = '']) => parseInt(port, 16)))].sort((a, b) => a - b)
}

async function offerLink(sandbox: Sandbox, port: number): Promise<void> {
  const url = await sandbox.ports.url(port, { expiresAt: new Date(Date.now() + LINK_MS) })
  showDialog(
    `Link to port ${port}`,
    <div class="stack">
      <p>Whoever has it can reach this sandbox's web servers for an hour, or until you log out.</p>
      <pre>{url}</pre>
      <div class="buttons">
        <Button onClick={() => navigator.clipboard.writeText(url)}>Copy</Button>
        <a class="button primary" href={url} target="_blank" rel="noopener noreferrer">
          <Icon name="link" />
          Open in a new tab
        </a>
      </div>
    </div>,
  )
}

function Listeners({ sandbox }: { sandbox: Sandbox }) {
  const [version, setVersion] = useState(0)
  const ports = useLoad((signal) => listening(sandbox, signal), [sandbox.id, version])
  return (
    <>
      <div class="row apart">
        <p class="muted">The TCP ports that the guest says it listens on.</p>
        <Button icon="refresh" label="Look again" onClick={() => setVersion(version + 1)} />
      </div>
      <Table<number>
        label="Ports"
        of={ports}
        keyOf={(port) => port}
        empty={
          <Empty icon="link" title="Nothing is listening">
            Start a server in the terminal, and look again.
          </Empty>
        }
        columns={[
          { title: 'Port', cell: (port) => <code>{port}</code> },
          actions(8, (port) => (
            <Button label={`Get a link to port ${port}`} onClick={() => offerLink(sandbox, port)}>
              Get a link
            </Button>
          )),
        ]}
      />
    </>
  )
}

export function Ports({ sandbox }: ViewProps) {
  return (
    <>
      <WhileRunning sandbox={sandbox}>
        <Listeners sandbox={sandbox} />
      </WhileRunning>
      <Card title="Another port">
        <Form
          submit="Get a link"
          tone="plain"
          onSubmit={(values) => offerLink(sandbox, values.number('port') ?? 0)}
        >
          <Field label="Port" name="port" type="number" min={1} required />
        </Form>
      </Card>
    </>
  )
}
