/** Edits a sandbox's policy, and shows what a change would do before it is saved. */
import type { Policy } from 'bulkhead-sdk'
import { useState } from 'preact/hooks'
import { useViewer } from '../../app/context'
import { changed } from '../../data/changes'
import { useLoad } from '../../data/load'
import { capitalised, number, plural, visible } from '../../text/format'
import { Form, type Values } from '../../ui/form'
import { Card } from '../../ui/page'
import { Notice, When } from '../../ui/states'
import { Table } from '../../ui/table'
import { toast } from '../../ui/toast'
import { Badge, Code, Facts } from '../../ui/values'
import { LISTS, type Lists, RuleFields, rulesOf } from '../rules'
import { type Effect, type Outcome, type Preview, preview } from './preview'
import type { ViewProps } from './view'

/** What the first has and the second lacks. */
function without(policy: Policy, other: Policy): Policy {
  const rest: Policy = policy.internet && !other.internet ? { internet: true } : {}
  for (const name of LISTS)
    rest[name] = policy[name]?.filter((rule) => !other[name]?.includes(rule))
  if (policy.budgetBytes !== other.budgetBytes) rest.budgetBytes = policy.budgetBytes
  return rest
}

/** The present policy, with what the person has changed of the base. */
function merged(present: Policy, base: Policy, typed: Lists): Policy {
  const added = without(without(typed, base), present)
  const kept = without(present, without(base, typed))
  const result = { ...present, internet: added.internet ?? kept.internet }
  for (const name of LISTS) result[name] = [...(kept[name] ?? []), ...(added[name] ?? [])]
  if (typed.budgetBytes !== base.budgetBytes) result.budgetBytes = typed.budgetBytes
  return result
}

type Review = Preview & { present: Policy; wanted: Policy }

function Rules({ policy }: { policy: Policy }) {
  const list = (rules?: string[]) =>
    !!rules?.length &&
    rules.map((rule) => (
      <div key={rule}>
        <Code>{rule}</Code>
      </div>
    ))
  const facts = {
    Allow: list(policy.allow),
    'Ask first': list(policy.ask),
    Deny: list(policy.deny),
    Tripwires: list(policy.tripwires),
    Budget: policy.budgetBytes && `${number(policy.budgetBytes)} bytes`,
    Narrowing: list(policy.narrow),
    Profiles: list(policy.profiles),
    Internet: policy.internet && 'Every public host that no rule denies',
  }
  return Object.values(facts).some(Boolean) ? <Facts of={facts} /> : <p class="muted">No rules.</p>
}

function Verdict({ of }: { of: Outcome }) {
  return (
    <Badge tone={({ allowed: 'good', asks: 'warn', denied: 'bad' } as const)[of]}>
      {capitalised(of)}
    </Badge>
  )
}

function Effects({ effects, isPartial }: Preview) {
  const differing = effects.filter(({ before, after }) => before !== after)
  return (
    <>
      <p role="status">
        {effects.length === 0
          ? 'The sandbox has not tried to reach anything yet.'
          : `Of ${plural(effects.length, 'recorded request')}, ${number(differing.length)} would be decided differently.`}
      </p>
      {isPartial && <Notice>These are the newest requests. Older ones were not tried.</Notice>}
      <Table<Effect>
        label="Requests that would be decided differently"
        of={{ data: differing }}
        keyOf={({ attempt }) => attempt}
        empty={null}
        columns={[
          { title: 'Request', cell: ({ attempt }) => <Code>{attempt}</Code> },
          { title: 'Times', width: 5, extra: true, cell: ({ count }) => number(count) },
          { title: 'Now', width: 6, extra: true, cell: ({ before }) => <Verdict of={before} /> },
          { title: 'After', width: 6, cell: ({ after }) => <Verdict of={after} /> },
        ]}
      />
    </>
  )
}

function reveal(element: HTMLElement | null): void {
  element?.scrollIntoView({ block: 'nearest' })
}

/** It saves only the difference, so that a rule that someone else has just added stays. */
function Editor({
  sandbox,
  client,
  base,
  onSaved,
}: ViewProps & { base: Policy; onSaved: (policy: Policy) => void }) {
  const [review, setReview] = useState<Review>()
  const [edits] = useState({ count: 0 })
  const onInput = () => {
    edits.count++
    setReview(undefined)
  }
  const onSubmit = async (values: Values) => {
    const [typed, { count }] = [rulesOf(values), edits]
    const present = await sandbox.egress.get()
    const wanted = merged(present, base, typed)
    const found = await preview(client, sandbox.id, present, wanted)
    if (count === edits.count) setReview({ ...found, present, wanted })
  }
  const save = async ({ present, wanted }: Review) => {
    onSaved(
      await sandbox.egress.change({
        add: without(wanted, present),
        remove: without(present, wanted),
      }),
    )
    toast('The policy is in effect')
    changed()
  }
  return (
    <>
      <Card title="Rules">
        <Form
          submit="Preview the change"
          tone={review ? 'plain' : 'primary'}
          onSubmit={onSubmit}
          onInput={onInput}
        >
          <RuleFields policy={base} rows={6} />
        </Form>
      </Card>
      {review && (
        <div class="review" ref={reveal}>
          <Card title="What would change">
            <Form submit="Save the policy" onSubmit={() => save(review)}>
              <Effects {...review} />
            </Form>
          </Card>
        </div>
      )}
    </>
  )
}

function Policies({ loaded, ...props }: ViewProps & { loaded: Policy }) {
  const [policy, setPolicy] = useState(loaded)
  return (
    <>
      {props.isOpen ? (
        <Editor {...props} key={JSON.stringify(policy)} base={policy} onSaved={setPolicy} />
      ) : (
        <Card title="Rules">
          <Rules policy={policy} />
        </Card>
      )}
      {policy.precedence === 'allow' && (
        <Notice>In this policy, a rule to allow wins over a rule to deny.</Notice>
      )}
      {policy.within && (
        <Card title="The policy that it narrows">
          <Rules policy={policy.within} />
        </Card>
      )}
    </>
  )
}

export function PolicyEditor(props: ViewProps) {
  const { client, me } = useViewer()
  const policy = useLoad((signal) => props.sandbox.egress.get({ signal }), [])
  const ceiling = useLoad((signal) => client.projects.ceiling(me.project, { signal }), []).data
  const wires = useLoad((signal) => client.projects.tripwires(me.project, { signal }), []).data
  return (
    <>
      <When of={policy}>{(loaded) => <Policies {...props} loaded={loaded} />}</When>
      {wires && (wires.tripwires ?? wires.budgetBytes) && (
        <Card title="The project's tripwires">
          <Rules policy={wires} />
        </Card>
      )}
      {props.sandbox.info.narrowed?.map(({ profile, by, rules }, index) => (
        <Card
          key={index}
          title={`Narrowed to ${profile}`}
          aside={<span class="muted">By {visible(by)}.</span>}
        >
          <Rules policy={rules} />
        </Card>
      ))}
      {ceiling && (
        <Card
          title="The project's ceiling"
          aside={<span class="muted">No sandbox gets more than this.</span>}
        >
          <Rules policy={ceiling} />
        </Card>
      )}
    </>
  )
}
