/** Searches and exports all the records that the role may see. */
import type { RecordKind, SearchFilter as Filter } from 'bulkhead-sdk'
import { useEffect, useMemo, useState } from 'preact/hooks'
import { useViewer } from '../app/context'
import { href, type Query, useRoute } from '../app/router'
import { save } from '../data/downloads'
import { useFeed } from '../data/feed'
import { FORMATS } from '../text/exports'
import { midnight, number, plural } from '../text/format'
import { Button } from '../ui/button'
import { closeDialog, showDialog } from '../ui/dialog'
import { ChoiceFilter, DayFilter, FlagFilter, SearchFilter } from '../ui/filters'
import { Field, Form, type Values } from '../ui/form'
import { Page } from '../ui/page'
import { Empty } from '../ui/states'
import { toast } from '../ui/toast'
import { KINDS, RecordTable } from './records'

export function recordFilter({ kind, denied }: Query): Filter {
  return { kinds: kind ? [kind as RecordKind] : undefined, denied: denied ? true : undefined }
}

function Export({ filter }: { filter: Filter }) {
  const { client, me } = useViewer()
  const [count, setCount] = useState<number>()
  const stop = useMemo(() => new AbortController(), [])
  useEffect(() => () => stop.abort(), [])

  const run = async (values: Values) => {
    const suffix = values.text('format') as keyof typeof FORMATS
    const { head, line } = FORMATS[suffix]
    const list = client.records.search({ ...filter, limit: 1000, signal: stop.signal })
    const parts = [new Blob([head])]
    let [cursor, total] = [undefined as string | undefined, 0]
    do {
      const { items, next, missing } = await list.page(cursor)
      if (missing.length > 0)
        throw new Error(
          `the export would lack the records of ${missing.join(', ')}; try again when all hosts answer`,
        )
      parts.push(new Blob(items.map(line)))
      setCount((total += items.length))
      cursor = next
    } while (cursor)
    save(`bulkhead-${me.project}-${new Date().toISOString().slice(0, 10)}.${suffix}`, parts)
    toast(`Exported ${plural(total, 'record')}`)
    closeDialog()
  }
  const formats = Object.entries(FORMATS).map(([suffix, { title }]) => [suffix, title] as const)
  return (
    <Form submit="Export" onSubmit={run} onCancel={closeDialog}>
      <Field
        label="Format"
        name="format"
        options={formats}
        hint="It has every record that matches the filters, newest first."
      />
      <p class="muted" role="status">
        {count !== undefined && `${plural(count, 'record')} so far`}
      </p>
    </Form>
  )
}

export function Audit() {
  const { client, may } = useViewer()
  const { query } = useRoute()
  const filter = {
    ...recordFilter(query),
    text: query.text,
    since: midnight(query.from),
    until: midnight(query.to, 1),
  }
  const feed = useFeed(client, filter, !filter.text && !filter.since && !filter.until)
  const verify = async () => {
    const { first, last } = await client.records.verify()
    toast(`This host's chain is intact, from record ${number(first)} to ${number(last)}`)
  }
  const saveKeys = async () =>
    save(
      'evidence-keys.pem',
      (await client.records.evidenceKeys()).map(({ pem }) => pem),
    )
  return (
    <Page
      title="Audit"
      lead="Every command, request, use of a secret and change that your role may see."
      actions={
        <>
          {may.operate && <Button onClick={verify}>Verify the chain</Button>}
          <Button icon="download" onClick={saveKeys}>
            Evidence keys
          </Button>
          <Button
            icon="download"
            onClick={() => showDialog('Export records', <Export filter={filter} />)}
          >
            Export
          </Button>
        </>
      }
    >
      <div class="filters">
        <SearchFilter name="text" label="Search the records" />
        <ChoiceFilter name="kind" label="Kind" options={KINDS} />
        <DayFilter name="from" label="From" />
        <DayFilter name="to" label="To" />
        <FlagFilter name="denied" label="Only denials" />
      </div>
      <RecordTable
        feed={feed}
        ofSeveral
        empty={
          <Empty icon="audit" title="No record matches">
            Search for a host, a command, a user or a sandbox's id, or{' '}
            <a href={href(['audit'])}>show all</a>.
          </Empty>
        }
      />
    </Page>
  )
}
