/** The first screen: what waits for an answer, what runs, and what was denied. */
import type { Activity, Approval, Host } from 'bulkhead-sdk'
import { useViewer } from '../app/context'
import { href, useRoute } from '../app/router'
import { useLive, usePolled } from '../data/load'
import { bytes, mib, number, plural } from '../text/format'
import type { Tone } from '../text/records'
import { NewLink } from '../ui/button'
import { Chart } from '../ui/charts'
import { ChoiceFilter } from '../ui/filters'
import { Card, Page } from '../ui/page'
import { Empty, Missing, When } from '../ui/states'
import { Ago, Code, Meter, SandboxLink, State, toneOf } from '../ui/values'

const REFRESH_MS = 60_000
const SHOWN_MAX = 5

const SPANS = {
  hour: { steps: 30, stepSeconds: 120 },
  day: { steps: 24, stepSeconds: 3600 },
  week: { steps: 28, stepSeconds: 6 * 3600 },
}

function Waiting({ approvals }: { approvals: Approval[] }) {
  if (approvals.length === 0)
    return (
      <Empty icon="approval" title="Nothing is waiting">
        A request waits here when it matches one of its sandbox's rules to ask.
      </Empty>
    )
  return (
    <ul class="waiting">
      {approvals.slice(0, SHOWN_MAX).map((each) => (
        <li key={each.id}>
          <Code>{each.rule}</Code>
          <span class="muted">
            <SandboxLink id={each.sandbox} name={each.sandboxName} /> ·{' '}
            <Ago time={each.createdAt} />
          </span>
        </li>
      ))}
    </ul>
  )
}

function Pending() {
  const { client } = useViewer()
  const pending = useLive((signal) => client.approvals.list({ state: 'pending', signal }).all(), [])
  const count = pending.data?.length
  return (
    <Card
      title="Pending approvals"
      aside={!!count && <a href={href(['approvals'])}>Review {plural(count, 'request')}</a>}
    >
      <When of={pending}>{(approvals) => <Waiting approvals={approvals} />}</When>
    </Card>
  )
}

function States() {
  const { client, may } = useViewer()
  const summary = useLive((signal) => client.summary({ signal }), [])
  const action = may.use && <NewLink to={href(['sandboxes', 'new'])}>New sandbox</NewLink>
  return (
    <Card title="Sandboxes">
      <When of={summary}>
        {({ states }) =>
          states.length === 0 ? (
            <Empty icon="box" title="No sandboxes yet" action={action} />
          ) : (
            <>
              <div class="shares" aria-hidden="true">
                {states.map(({ state, count }) => (
                  <span key={state} class={toneOf(state)} style={{ flexGrow: `${count}` }} />
                ))}
              </div>
              <div class="states">
                {states.map(({ state, count }) => (
                  <a key={state} href={href(['sandboxes'], { state })}>
                    <strong>{number(count)}</strong> <State of={state} />
                  </a>
                ))}
              </div>
            </>
          )
        }
      </When>
    </Card>
  )
}

function total(hosts: Host[], side: 'load' | 'capacity', name: 'sandboxes' | 'cpus' | 'memoryMib') {
  return hosts.reduce((sum, host) => sum + (host[side]?.[name] ?? 0), 0)
}

export function HostMeters({ hosts }: { hosts: Host[] }) {
  const amounts = (name: Parameters<typeof total>[2]) => ({
    used: total(hosts, 'load', name),
    limit: total(hosts, 'capacity', name),
  })
  return (
    <div class="meters">
      <Meter label="VMs" show={number} {...amounts('sandboxes')} />
      <Meter label="CPUs" show={number} {...amounts('cpus')} />
      <Meter label="Memory" show={mib} {...amounts('memoryMib')} />
    </div>
  )
}

function Capacity() {
  const { client, me, may } = useViewer()
  const quota = useLive((signal) => client.projects.quota(me.project, { signal }), [])
  const storage = usePolled((signal) => client.storage({ signal }), [], REFRESH_MS).data
  const hosts = useLive(async (signal) => (may.operate ? client.hosts({ signal }) : []), []).data
  const ready = hosts?.filter(({ state }) => state === 'ready') ?? []
  return (
    <div class={ready.length ? 'columns' : undefined}>
      <Card title="The project's quota">
        <When of={quota}>
          {({ used, sandboxes, cpus, memoryMib }) => (
            <div class="meters">
              <Meter label="Sandboxes" used={used.sandboxes ?? 0} limit={sandboxes} show={number} />
              <Meter label="CPUs" used={used.cpus ?? 0} limit={cpus} show={number} />
              <Meter label="Memory" used={used.memoryMib ?? 0} limit={memoryMib} show={mib} />
              {storage && (
                <Meter
                  label="Storage"
                  used={storage.bytes}
                  limit={storage.limitBytes}
                  show={bytes}
                />
              )}
            </div>
          )}
        </When>
      </Card>
      {ready.length > 0 && (
        <Card title="Capacity" aside={<a href={href(['hosts'])}>{plural(ready.length, 'host')}</a>}>
          <HostMeters hosts={ready} />
        </Card>
      )}
    </div>
  )
}

const STEP = new Intl.DateTimeFormat(undefined, {
  weekday: 'short',
  hour: '2-digit',
  minute: '2-digit',
  hourCycle: 'h23',
})

interface SeriesProps {
  title: string
  activity: Activity
  name: 'denied' | 'secretUses'
  tone: Tone
  records: string
}

function Series({ title, activity, name, tone, records }: SeriesProps) {
  const points = activity.steps.map((step) => ({
    label: STEP.format(new Date(step.time)),
    value: step[name],
  }))
  const sum = number(points.reduce((sum, { value }) => sum + value, 0))
  return (
    <Card title={title} aside={<a href={records}>{sum} in all</a>}>
      <Chart summary={`${title}: ${sum}`} points={points} tone={tone} show={number} />
    </Card>
  )
}

export function Overview() {
  const { client, me } = useViewer()
  const { span } = useRoute().query
  const steps = span === 'hour' || span === 'week' ? SPANS[span] : SPANS.day
  const activity = usePolled(
    (signal) => client.records.activity({ ...steps, signal }),
    [steps],
    REFRESH_MS,
  )
  const spans: [string, string][] = [
    ['hour', 'Last hour'],
    ['', 'Last 24 hours'],
    ['week', 'Last 7 days'],
  ]
  return (
    <Page
      title="Overview"
      lead={`What agents in ${me.project} are doing, and asking for.`}
      actions={<ChoiceFilter name="span" label="Span of the charts" options={spans} />}
    >
      <div class="columns">
        <Pending />
        <States />
      </div>
      <When of={activity}>
        {(data) => (
          <>
            <Missing hosts={data.missing} />
            <div class="columns">
              <Series
                title="Denials"
                activity={data}
                name="denied"
                tone="bad"
                records={href(['audit'], { kind: 'egress', denied: 'yes' })}
              />
              <Series
                title="Uses of secrets"
                activity={data}
                name="secretUses"
                tone="info"
                records={href(['audit'], { kind: 'secret' })}
              />
            </div>
          </>
        )}
      </When>
      <Capacity />
    </Page>
  )
}
