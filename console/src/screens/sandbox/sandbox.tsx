/** One sandbox: its heading, and the views of it. */
import { NotFound } from 'bulkhead-sdk'
import type { ComponentType } from 'preact'
import { useMemo, useState } from 'preact/hooks'
import { useViewer } from '../../app/context'
import { useRoute } from '../../app/router'
import { useLive } from '../../data/load'
import { size, titleOf, visible } from '../../text/format'
import { Field, Form } from '../../ui/form'
import { Card, Page, Tabs } from '../../ui/page'
import { Empty, Loading, Notice, Problem } from '../../ui/states'
import { Ago, State } from '../../ui/values'
import { Actions } from './actions'
import { Changes } from './changes'
import { Details } from './details'
import { ExportEvidence } from './evidence'
import { Files } from './files'
import { Lineage } from './lineage'
import { PolicyEditor } from './policy'
import { Ports } from './ports'
import { TerminalView } from './terminal-view'
import { Records, Timeline } from './timeline'
import { UsageCharts } from './usage'
import type { ViewProps } from './view'

interface View {
  title: string
  Content: ComponentType<ViewProps>
  entersGuest?: boolean
}

const VIEWS: Record<string, View> = {
  timeline: { title: 'Timeline', Content: Timeline },
  terminal: { title: 'Terminal', Content: TerminalView, entersGuest: true },
  files: { title: 'Files', Content: Files, entersGuest: true },
  changes: { title: 'Changes', Content: Changes, entersGuest: true },
  ports: { title: 'Ports', Content: Ports, entersGuest: true },
  usage: { title: 'Usage', Content: UsageCharts },
  policy: { title: 'Policy', Content: PolicyEditor },
  snapshots: { title: 'Snapshots and forks', Content: Lineage },
  details: { title: 'Details', Content: Details },
}

function Entry({ owner, onReason }: { owner: string; onReason: (reason: string) => void }) {
  return (
    <Card title={`This sandbox is private to ${owner}`}>
      <Form submit="Enter the sandbox" onSubmit={(values) => onReason(values.text('reason'))}>
        <Field
          label="Your reason"
          name="reason"
          required
          hint={`It is recorded, and ${owner} sees it.`}
        />
      </Form>
    </Card>
  )
}

function Gone({ id }: { id: string }) {
  const { client } = useViewer()
  return (
    <Page title={id} parent="sandboxes" actions={<ExportEvidence id={id} />}>
      <Notice>
        This sandbox has been deleted, or is not yours to see. Its records outlive it.
      </Notice>
      <Records id={id} client={client} />
    </Page>
  )
}

export function SandboxScreen({ id }: { id: string }) {
  const viewer = useViewer()
  const { may } = viewer
  const [reason, setReason] = useState<string>()
  const client = useMemo(() => viewer.client.withOptions({ reason }), [reason])
  const { data: sandbox, error } = useLive(
    (signal) => client.sandboxes.get(id, { signal }),
    [id, client],
  )
  const views = Object.entries(VIEWS).filter(([, view]) => may.use || !view.entersGuest)
  const asked = useRoute().segments[2] ?? 'timeline'
  const [present, view] = views.find(([path]) => path === asked) ?? []

  if (error instanceof NotFound) return <Gone id={id} />
  if (!sandbox)
    return (
      <Page title={id} parent="sandboxes">
        {error ? <Problem error={error} /> : <Loading />}
      </Page>
    )

  const { info } = sandbox
  const isOpen = may.use && (may.enter(info) || !!reason)
  const mayEnter = !isOpen && may.manageProject && (view?.entersGuest || present === 'policy')
  return (
    <Page
      title={titleOf(info)}
      parent="sandboxes"
      badges={
        <>
          <State of={info.state} />
          {info.quarantinedAt && <State of="quarantined" />}
          {info.narrowed && <State of="narrowed" />}
        </>
      }
      lead={
        <>
          {visible(info.template)} · {size(info)} · {info.owner && `${info.owner} · `}created{' '}
          <Ago time={info.createdAt} />
        </>
      }
      actions={
        <>
          <ExportEvidence id={id} />
          {may.use && <Actions sandbox={sandbox} client={client} isOpen={isOpen} />}
        </>
      }
    >
      <Problem error={error} />
      {info.tripped && <Notice>It is in quarantine, since {visible(info.tripped)}.</Notice>}
      {info.reason && <Notice>{visible(info.reason, { keepLines: true })}</Notice>}
      <Tabs
        base={['sandboxes', id]}
        tabs={views.map(([path, { title }]) => [path, title])}
        present={present ?? ''}
      />
      {mayEnter && <Entry owner={info.owner ?? ''} onReason={setReason} />}
      {view && (isOpen || !view.entersGuest) ? (
        <view.Content sandbox={sandbox} client={client} isOpen={isOpen} />
      ) : (
        !mayEnter && <Empty icon="lock" title="Your role has no such view of this sandbox" />
      )}
    </Page>
  )
}
