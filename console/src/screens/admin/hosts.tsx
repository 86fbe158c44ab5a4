/** For operators: each host's engine, waivers, and declared privileges beside observed ones. */
import type { Host } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { usePolled } from '../../data/load'
import { plural, visible } from '../../text/format'
import { Card, Page } from '../../ui/page'
import { Empty, When } from '../../ui/states'
import { Ago, Badge, Facts, State } from '../../ui/values'
import { HostMeters } from '../overview'

const REFRESH_MS = 10_000

type Check = NonNullable<Host['check']>

const FILTERS: Record<string, string> = {
  declared: 'exactly that filter is loaded',
  different: 'that filter is not loaded',
}

const listed = (words: readonly (string | number)[] = []) => words.join(', ') || 'none'

function Kind({ name, processes, drift, declared, observed }: Check['kinds'][number]) {
  const filters = observed.filters.map((each) => FILTERS[each] ?? 'a filter that could not be read')
  const paths = declared.paths?.map(({ path, access }) => `${path} (${access.join(', ')})`)
  const rows = [
    ['User', declared.user ?? 'a uid of its own', `uid ${listed(observed.uids)}`],
    ['Capabilities', listed(declared.capabilities), listed(observed.capabilities)],
    ['System calls', `${declared.systemCalls} allowed`, listed(filters)],
    ['Paths', paths ? listed(paths) : 'any', ''],
    ['Own namespaces', '', listed(observed.namespaces)],
  ]
  return (
    <details class="kind" open={drift.length > 0}>
      <summary>
        <strong>{name}</strong>
        <span class="muted">{plural(processes, 'process', 'processes')}</span>
        <Badge tone={drift.length ? 'bad' : 'good'}>
          {drift.length ? 'Differs' : 'As declared'}
        </Badge>
      </summary>
      {drift.map((each) => (
        <p key={each} class="notice bad">
          {visible(each)}
        </p>
      ))}
      <table aria-label={`Privileges of ${name}`}>
        <thead>
          <tr>
            <td />
            <th>Declared</th>
            <th>Observed</th>
          </tr>
        </thead>
        <tbody>
          {rows.map(([title, said, seen]) => (
            <tr key={title}>
              <th scope="row">{title}</th>
              <td>{said || '—'}</td>
              <td>{seen || '—'}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </details>
  )
}

function Privileges({ check }: { check?: Check }) {
  if (!check)
    return (
      <Empty icon="approval" title="Its privileges have not been checked yet">
        Run <code>sudo bulkhead check</code> there. Under systemd, a timer does so each hour.
      </Empty>
    )
  return (
    <>
      <div class="row">
        <h3>Privileges</h3>
        <span class="muted">
          checked <Ago time={check.checkedAt} />
        </span>
        <Badge tone={check.auditIntact ? 'good' : 'bad'}>
          {check.auditIntact ? 'Audit chain intact' : 'Audit chain damaged'}
        </Badge>
      </div>
      <div>
        {check.kinds.map((kind) => (
          <Kind key={kind.name} {...kind} />
        ))}
      </div>
    </>
  )
}

export function Hosts() {
  const { client } = useViewer()
  return (
    <Page
      title="Hosts"
      lead="What each host runs, and whether its processes have only what they declare."
    >
      <When of={usePolled((signal) => client.hosts({ signal }), [], REFRESH_MS)}>
        {(hosts) =>
          hosts.map((host) => (
            <Card
              key={host.name}
              title={host.name ?? 'This host'}
              aside={<State of={host.state} />}
            >
              <div class="columns">
                <Facts
                  of={{
                    Engine: (
                      <>
                        {host.engine}{' '}
                        {host.engine === 'qemu-tcg' && <Badge tone="warn">Emulated</Badge>}
                      </>
                    ),
                    Waivers: host.waived ? <Badge tone="warn">{host.waived}</Badge> : 'None',
                    Release: host.version,
                    Kernel: host.hostKernel,
                  }}
                />
                <HostMeters hosts={[host]} />
              </div>
              <Privileges check={host.check} />
            </Card>
          ))
        }
      </When>
    </Page>
  )
}
