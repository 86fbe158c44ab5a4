/** Requests that wait for a person, each beside what its sandbox has just done. */
import type { Approval, FoundRecord, GrantOptions } from 'bulkhead-sdk'
import { useEffect, useState } from 'preact/hooks'
import { useViewer } from '../app/context'
import { href, useRoute } from '../app/router'
import { changed } from '../data/changes'
import { useLive, useLoad, usePolled } from '../data/load'
import { plural, visible } from '../text/format'
import { isMinor } from '../text/records'
import { Button } from '../ui/button'
import { confirm } from '../ui/dialog'
import { Page, Tabs } from '../ui/page'
import { Empty, When } from '../ui/states'
import { actions, Table } from '../ui/table'
import { toast } from '../ui/toast'
import { Ago, Code, Facts, SandboxLink, State } from '../ui/values'
import { RecordList } from './records'

const CARDS_AT_ONCE = 10
const RECENT_RECORDS = 7
const RECENT_MS = 15_000
const SETTLING_MS = 1000
const HOUR_MS = 3_600_000

function Recent({ approval }: { approval: Approval }) {
  const { client } = useViewer()
  const since = new Date(Date.parse(approval.createdAt) - HOUR_MS)
  const filter = { sandbox: approval.sandbox, since, limit: 5 * RECENT_RECORDS }
  const read = async (signal: AbortSignal) => {
    const records: FoundRecord[] = []
    for await (const found of client.records.search({ ...filter, signal }))
      if (!isMinor(found) && records.push(found) === RECENT_RECORDS) break
    return records
  }
  const recent = usePolled(read, [], RECENT_MS)
  return (
    <div class="stack">
      <div class="row apart">
        <h3>Recent activity</h3>
        <a href={href(['sandboxes', approval.sandbox])}>Whole timeline</a>
      </div>
      <When of={recent}>{(records) => <RecordList records={records} />}</When>
    </div>
  )
}

/** A card that has just moved may be under a click that was meant for another. */
function useHasMoved(place: number): boolean {
  const [settled, setSettled] = useState(place)
  useEffect(() => {
    const timer = setTimeout(() => setSettled(place), SETTLING_MS)
    return () => clearTimeout(timer)
  }, [place])
  return settled !== place
}

interface RequestProps {
  approval: Approval
  /** In the list. */
  place: number
  ownersApprove: boolean
}

function Answers({ approval: { id, owner }, place, ownersApprove }: RequestProps) {
  const { client, me, may } = useViewer()
  const isOwner = owner ? owner === me.user : !may.manageProject
  const mayGrant = isOwner ? ownersApprove : may.manageProject
  const hasMoved = useHasMoved(place)
  const grant = (terms: GrantOptions, said: string) => async () => {
    await client.approvals.grant(id, terms).finally(changed)
    toast(said)
  }
  const deny = async () => {
    await client.approvals.deny(id).finally(changed)
    toast('Denied')
  }
  return (
    <fieldset class="answers" disabled={hasMoved} aria-label="Answers">
      {mayGrant ? (
        <>
          <Button tone="primary" onClick={grant({ once: true }, 'Allowed once')}>
            Allow once
          </Button>
          <Button onClick={grant({ durationMs: HOUR_MS }, 'Allowed for an hour')}>
            For an hour
          </Button>
          <Button onClick={grant({}, 'Allowed for as long as the sandbox lasts')}>Always</Button>
        </>
      ) : (
        <p class="muted">
          {ownersApprove
            ? 'Its owner or an admin may allow it.'
            : 'An admin other than its owner may allow it.'}
        </p>
      )}
      <Button tone="danger" onClick={deny}>
        Deny
      </Button>
    </fieldset>
  )
}

function Request(props: RequestProps) {
  const { approval } = props
  const { may } = useViewer()
  const { sandbox, sandboxName, owner, rule, secret, command, count, createdAt } = approval
  return (
    <article class="card request">
      <div class="stack">
        <h2>
          <SandboxLink id={sandbox} name={sandboxName} /> asks to{' '}
          {secret ? 'use a secret for' : 'reach'}
        </h2>
        <pre>{visible(rule)}</pre>
        <Facts
          of={{
            Owner: owner ?? 'The whole project',
            Secret: secret,
            Command: command && <Code>{command}</Code>,
            Asked: <Ago time={createdAt} />,
            Tried: count > 1 && plural(count, 'time'),
          }}
        />
        {may.use ? <Answers {...props} /> : <p class="muted">Your role cannot answer.</p>}
      </div>
      <Recent approval={approval} />
    </article>
  )
}

function Pending() {
  const { client, me } = useViewer()
  const ownersApprove =
    useLoad((signal) => client.projects.ownersApprove(me.project, { signal }), []).data ?? true
  const [shown, setShown] = useState(CARDS_AT_ONCE)
  const pending = useLive((signal) => client.approvals.list({ state: 'pending', signal }).all(), [])
  return (
    <When of={pending}>
      {(approvals) => (
        <>
          {approvals.length === 0 && (
            <Empty icon="approval" title="Nothing is waiting">
              To have a sandbox ask, add a rule under “Ask first” in its policy. Its requests then
              wait here.
            </Empty>
          )}
          {approvals.slice(0, shown).map((each, place) => (
            <Request key={each.id} approval={each} place={place} ownersApprove={ownersApprove} />
          ))}
          {approvals.length > shown && (
            <Button onClick={() => setShown(shown + CARDS_AT_ONCE)}>
              Show more of {approvals.length}
            </Button>
          )}
        </>
      )}
    </When>
  )
}

function Answered() {
  const { client, may } = useViewer()
  const answered = useLive(async (signal) => {
    const all = await client.approvals.list({ limit: 1000, signal }).all()
    return all.filter(({ state }) => state !== 'pending').reverse()
  }, [])
  const takeBack = ({ id, rule }: Approval) =>
    confirm('Take this approval back?', {
      submit: 'Take back',
      consequence: (
        <>
          The sandbox loses <Code>{rule}</Code> at once.
        </>
      ),
      action: () => client.approvals.deny(id),
    })
  return (
    <Table<Approval>
      label="Answered requests"
      of={answered}
      keyOf={({ id }) => id}
      empty={
        <Empty icon="approval" title="No answers are in effect">
          The <a href={href(['audit'], { text: 'approval.' })}>audit</a> has the earlier ones.
        </Empty>
      }
      columns={[
        { title: 'Request', cell: ({ rule }) => <Code>{rule}</Code> },
        { title: 'Answer', width: 6, cell: ({ state }) => <State of={state} /> },
        {
          title: 'Sandbox',
          width: 12,
          extra: true,
          cell: (each) => <SandboxLink id={each.sandbox} name={each.sandboxName} />,
        },
        { title: 'By', width: 9, extra: true, cell: ({ decidedBy }) => decidedBy },
        {
          title: 'Ends',
          width: 10.5,
          extra: true,
          cell: ({ expiresAt }) => (expiresAt ? <Ago time={expiresAt} /> : 'with the sandbox'),
        },
        may.use &&
          actions(
            7,
            (each) =>
              each.state === 'granted' && <Button onClick={() => takeBack(each)}>Take back</Button>,
          ),
      ]}
    />
  )
}

export function Approvals() {
  const present = useRoute().segments[1] === 'answered' ? 'answered' : 'pending'
  const tabs: [string, string][] = [
    ['pending', 'Pending'],
    ['answered', 'Answered'],
  ]
  return (
    <Page
      title="Approvals"
      lead="The guest has chosen each request's text, so read it as a stranger's."
    >
      <Tabs base={['approvals']} tabs={tabs} present={present} />
      {present === 'pending' ? <Pending /> : <Answered />}
    </Page>
  )
}
