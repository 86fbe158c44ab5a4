/** All that one sandbox has done, live, and the rule that would lift a denial. */
import type { Client, EgressRecord } from 'bulkhead-sdk'
import { href, useRoute } from '../../app/router'
import { useFeed } from '../../data/feed'
import { visible } from '../../text/format'
import { attemptOf, isMinor, isPathCut } from '../../text/records'
import { ask, showDialog } from '../../ui/dialog'
import { ChoiceFilter, FlagFilter } from '../../ui/filters'
import { Field } from '../../ui/form'
import { Empty, Notice } from '../../ui/states'
import { toast } from '../../ui/toast'
import { Code } from '../../ui/values'
import { recordFilter } from '../audit'
import { KINDS, RecordTable } from '../records'
import { decide } from './preview'
import type { ViewProps } from './view'

/** The first records are written a moment before the sandbox counts as created. */
const MARGIN_MS = 60_000

async function offerRule({ client, sandbox }: ViewProps, denial: EgressRecord): Promise<void> {
  const [attempt, policy] = [attemptOf(denial), await sandbox.egress.get()]
  const now = await sandbox.egress.check(attempt)
  const hasPath = /:\/\/.*\//.test(now.narrowestRule ?? '')
  const rule = now.narrowestRule?.concat(hasPath && isPathCut(denial) ? '*' : '')
  const then =
    rule &&
    (await decide(
      client,
      sandbox.id,
      { ...policy, allow: [...(policy.allow ?? []), rule] },
      attempt,
    ))

  if (!then || !then.allowed) {
    const { message } = then || now
    const title = now.allowed ? 'The policy allows this now' : 'No rule to allow would help'
    showDialog(
      title,
      <div class="stack">
        <pre>{visible(attempt)}</pre>
        <p>{visible(now.allowed ? `It was refused then because ${denial.reason}.` : message)}</p>
        <a href={href(['sandboxes', sandbox.id, 'policy'])}>Open the policy</a>
      </div>,
    )
    return
  }
  ask('Allow this?', {
    submit: 'Add the rule',
    onSubmit: async (values) => {
      await sandbox.egress.add({ allow: [values.text('rule')] })
      toast('The rule is in effect')
    },
    children: (
      <>
        <p>
          The sandbox was denied the {denial.kind}{' '}
          <Code>{denial.kind === 'lookup' ? (denial.host ?? '') : attempt}</Code>.
        </p>
        {!hasPath && (
          <Notice>No narrower rule fits the record, so this one opens every path.</Notice>
        )}
        <Field
          label="The narrowest rule that allows it"
          name="rule"
          initial={rule}
          required
          hint="The guest has chosen this text. The rule applies at once, and only to this sandbox."
        />
      </>
    ),
  })
}

interface RecordsProps {
  id: string
  client: Client
  since?: Date
  onAllow?: (denial: EgressRecord) => Promise<void>
}

export function Records({ id, client, since, onAllow }: RecordsProps) {
  const { query } = useRoute()
  const feed = useFeed(client, { ...recordFilter(query), sandbox: id, since }, true)
  const data = query.steps ? feed.data : feed.data?.filter((row) => !isMinor(row))
  return (
    <>
      <div class="filters">
        <ChoiceFilter name="kind" label="Kind" options={KINDS} />
        <FlagFilter name="denied" label="Only denials" />
        <FlagFilter name="steps" label="Every step" />
      </div>
      <RecordTable
        feed={{ ...feed, data }}
        onAllow={onAllow}
        empty={
          <Empty icon="audit" title="Nothing of this kind has happened">
            Commands, requests and uses of secrets appear here as they happen.
          </Empty>
        }
      />
    </>
  )
}

export function Timeline(props: ViewProps) {
  const { sandbox, client, isOpen } = props
  const since = new Date(Date.parse(sandbox.info.createdAt) - MARGIN_MS)
  return (
    <Records
      id={sandbox.id}
      client={client}
      since={since}
      onAllow={isOpen ? (denial) => offerRule(props, denial) : undefined}
    />
  )
}
