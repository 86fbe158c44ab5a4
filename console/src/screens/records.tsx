/** Records as a table, as a short list, and one by one. */
import { type EgressRecord, type FoundRecord, toApiJson } from 'bulkhead-sdk'
import type { ComponentChildren } from 'preact'
import type { Feed, Row } from '../data/feed'
import { clock, moment, number, visible } from '../text/format'
import { actorOf, countOf, describe, isDenial } from '../text/records'
import { Button } from '../ui/button'
import { showDialog } from '../ui/dialog'
import { Missing } from '../ui/states'
import { Table } from '../ui/table'
import { Badge, Facts, SandboxLink } from '../ui/values'

function Details({ found }: { found: FoundRecord }) {
  const { subject, remark } = describe(found)
  const { time, sandbox } = found.record
  const fields = JSON.stringify(JSON.parse(toApiJson(found.record)), null, 2)
  return (
    <div class="stack">
      <pre>{visible(subject, { keepLines: true })}</pre>
      <Facts
        of={{
          Time: moment(time),
          Outcome: remark,
          Sandbox: sandbox && <SandboxLink id={sandbox} />,
          By: actorOf(found),
        }}
      />
      <details>
        <summary>All fields</summary>
        <pre>{visible(fields, { keepLines: true })}</pre>
      </details>
    </div>
  )
}

function Label({ found }: { found: FoundRecord }) {
  const { label, tone } = describe(found)
  return <Badge tone={tone}>{label}</Badge>
}

function Subject({ found }: { found: FoundRecord }) {
  const { label, subject, remark } = describe(found)
  const count = countOf(found)
  return (
    <button class="subject" onClick={() => showDialog(label, <Details found={found} />)}>
      <code>{visible(subject) || label}</code>
      {count > 1 && <b> ×{number(count)}</b>}
      {remark && <span class="muted"> {visible(remark)}</span>}
    </button>
  )
}

function Clock({ time }: { time: string }) {
  return (
    <time class="muted" dateTime={time} title={moment(time)}>
      {clock(time)}
    </time>
  )
}

interface RecordTableProps {
  feed: Feed
  ofSeveral?: boolean
  onAllow?: (denial: EgressRecord) => Promise<void>
  empty: ComponentChildren
}

export function RecordTable({ feed, ofSeveral = false, onAllow, empty }: RecordTableProps) {
  const what = (row: Row) => (
    <div class="what">
      <Subject found={row} />
      {onAllow && row.kind === 'egress' && isDenial(row) && (
        <Button onClick={() => onAllow(row.record)}>Allow…</Button>
      )}
    </div>
  )
  return (
    <>
      <Missing hosts={feed.missing} />
      {feed.holdsNew && (
        <div class="floating">
          <Button tone="primary" onClick={() => scrollTo(0, 0)}>
            ↑ New records
          </Button>
        </div>
      )}
      <Table<Row>
        label="Records"
        of={feed}
        keyOf={(row) => row.key}
        empty={empty}
        columns={[
          {
            title: 'Time',
            width: 8.5,
            extra: true,
            cell: (row) => <Clock time={row.record.time} />,
          },
          { title: 'Event', width: 7.75, cell: (row) => <Label found={row} /> },
          { title: 'What', cell: what },
          ofSeveral && {
            title: 'Sandbox',
            width: 12,
            extra: true,
            cell: ({ record }) => record.sandbox && <SandboxLink id={record.sandbox} />,
          },
          { title: 'By', width: 8, extra: true, cell: (row) => visible(actorOf(row)) },
        ]}
      />
    </>
  )
}

export function RecordList({ records }: { records: FoundRecord[] }) {
  return (
    <ul class="records">
      {records.map((found, index) => (
        <li key={index}>
          <Clock time={found.record.time} />
          <Label found={found} />
          <Subject found={found} />
        </li>
      ))}
    </ul>
  )
}

export const KINDS: [string, string][] = [
  ['', 'All records'],
  ['action', 'Commands and actions'],
  ['egress', 'Network'],
  ['secret', 'Secrets'],
  ['lifecycle', 'Changes of state'],
]
