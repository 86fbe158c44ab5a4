/** The list of sandboxes. */
import type { Sandbox, SandboxFilter, SandboxInfo } from 'bulkhead-sdk'
import { useEffect, useState } from 'preact/hooks'
import { useViewer } from '../app/context'
import { href, type Query, useRoute } from '../app/router'
import { changed } from '../data/changes'
import { asError, useLive } from '../data/load'
import { usePaged } from '../data/paged'
import { mapFew } from '../data/several'
import { capitalised, number, plural, size, titleOf, visible } from '../text/format'
import { Button, NewLink } from '../ui/button'
import { confirm } from '../ui/dialog'
import { ChoiceFilter, FlagFilter, SearchFilter } from '../ui/filters'
import { Page } from '../ui/page'
import { Empty } from '../ui/states'
import { Table } from '../ui/table'
import { toast } from '../ui/toast'
import { Ago, SandboxLink, State } from '../ui/values'

const STATES = ['running', 'paused', 'suspended', 'creating', 'rebooting', 'failed', 'deleting']
const NAMED_MAX = 5

function filterOf({ search, state, mine }: Query): SandboxFilter {
  const [, name, value] = /^([^=]+)=(.*)$/.exec(search ?? '') ?? []
  return {
    ...(name ? { labels: { [name]: value ?? '' } } : { search }),
    state: state as SandboxInfo['state'] | undefined,
    mine: mine ? true : undefined,
    newestFirst: true,
  }
}

/** It goes on after a failure, and then reports them all. */
async function doToEach(
  sandboxes: Sandbox[],
  done: string,
  work: (each: Sandbox) => Promise<unknown>,
) {
  const results = await mapFew(sandboxes, (each) =>
    work(each).then(
      () => '',
      (error: unknown) => `${titleOf(each.info)}: ${asError(error).message}`,
    ),
  )
  const failures = results.filter(Boolean)
  changed()
  if (failures.length > 0)
    throw new Error(
      `${failures.length} of ${results.length} failed. ${failures.slice(0, NAMED_MAX).join('; ')}`,
    )
  toast(`${done} ${plural(sandboxes.length, 'sandbox', 'sandboxes')}`)
}

function BulkActions({ chosen }: { chosen: Sandbox[] }) {
  const names = chosen.slice(0, NAMED_MAX).map(({ info }) => visible(titleOf(info)))
  const others = chosen.length - names.length
  const remove = () =>
    confirm(`Delete ${plural(chosen.length, 'sandbox', 'sandboxes')}?`, {
      submit: 'Delete',
      consequence: `This deletes ${names.join(', ')}${others ? ` and ${number(others)} more` : ''}, with all files and processes.`,
      action: () => doToEach(chosen, 'Deleted', (each) => each.delete()),
    })
  return (
    <div class="bulk row" role="group" aria-label="Selection">
      <strong>{number(chosen.length)} selected</strong>
      <Button onClick={() => doToEach(chosen, 'Paused', (each) => each.pause())}>Pause</Button>
      <Button onClick={() => doToEach(chosen, 'Suspended', (each) => each.suspend())}>
        Suspend
      </Button>
      <Button onClick={() => doToEach(chosen, 'Resumed', (each) => each.resume())}>Resume</Button>
      <Button tone="danger" onClick={remove}>
        Delete
      </Button>
    </div>
  )
}

export function labelsOf({ labels = {} }: SandboxInfo): string {
  return Object.entries(labels)
    .map((pair) => pair.join('='))
    .join(', ')
}

export function Sandboxes() {
  const { client, me, may } = useViewer()
  const { query } = useRoute()
  const inputs = [query.search, query.state, query.mine]
  const list = usePaged((signal) => client.sandboxes.list({ ...filterOf(query), signal }), inputs)
  const counts = useLive((signal) => client.summary({ signal }), []).data?.states
  const [ids, setIds] = useState<ReadonlySet<string>>(new Set())
  useEffect(() => setIds(new Set()), inputs)

  const loaded = list.data ?? []
  const chosen = loaded.filter(({ id }) => ids.has(id))
  const allChosen = chosen.length === loaded.length
  const toggle = (id: string) =>
    setIds(new Set(ids.has(id) ? [...ids].filter((each) => each !== id) : [...ids, id]))
  const states = STATES.map((state): [string, string] => {
    const count = counts?.find((each) => each.state === state)?.count ?? 0
    return [state, `${capitalised(state)} (${number(count)})`]
  })
  const total = counts?.reduce((sum, { count }) => sum + count, 0)
  const create = may.use && <NewLink to={href(['sandboxes', 'new'])}>New sandbox</NewLink>

  return (
    <Page
      title="Sandboxes"
      lead={total ? `${number(total)} in ${me.project}, newest first.` : `In ${me.project}.`}
      actions={create}
    >
      <div class="filters">
        <SearchFilter name="search" label="Search, or label=value" />
        <ChoiceFilter name="state" label="State" options={[['', 'All states'], ...states]} />
        {me.user && <FlagFilter name="mine" label="Only mine" />}
      </div>
      <Table<Sandbox>
        label="Sandboxes"
        of={list}
        keyOf={({ id }) => id}
        empty={
          inputs.some(Boolean) ? (
            <Empty icon="search" title="No sandbox matches">
              Change the search, or <a href={href(['sandboxes'])}>show all</a>.
            </Empty>
          ) : (
            <Empty icon="box" title="No sandboxes yet">
              Each is a VM of its own.{' '}
              {may.use ? 'Create one here, or run' : 'A user starts one with'}{' '}
              <code>bulkhead run -- uname -a</code>.
            </Empty>
          )
        }
        columns={[
          may.use && {
            title: 'Select',
            width: 2.75,
            head: (
              <input
                type="checkbox"
                aria-label="Select all that are loaded"
                checked={allChosen}
                onChange={() => setIds(new Set(allChosen ? [] : loaded.map(({ id }) => id)))}
              />
            ),
            cell: ({ id, info }) => (
              <input
                type="checkbox"
                aria-label={`Select ${titleOf(info)}`}
                checked={ids.has(id)}
                onChange={() => toggle(id)}
              />
            ),
          },
          { title: 'Name', cell: ({ id, info }) => <SandboxLink id={id} name={info.name} /> },
          {
            title: 'State',
            width: 7.5,
            cell: ({ info }) => <State of={info.quarantinedAt ? 'quarantined' : info.state} />,
          },
          { title: 'Template', width: 8, extra: true, cell: ({ info }) => visible(info.template) },
          { title: 'Size', width: 8.5, extra: true, cell: ({ info }) => size(info) },
          { title: 'Owner', width: 7, extra: true, cell: ({ info }) => info.owner },
          {
            title: 'Labels',
            extra: true,
            cell: ({ info }) => <span class="muted">{visible(labelsOf(info))}</span>,
          },
          {
            title: 'Created',
            width: 8.5,
            extra: true,
            cell: ({ info }) => <Ago time={info.createdAt} />,
          },
        ]}
      />
      {chosen.length > 0 && <BulkActions chosen={chosen} />}
    </Page>
  )
}
