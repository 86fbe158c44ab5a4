/** Templates, and their latest builds. */
import type { Build, TemplateVersion } from 'bulkhead-sdk'
import { useViewer } from '../app/context'
import { href } from '../app/router'
import { useLive, usePolled } from '../data/load'
import { visible } from '../text/format'
import { Button, NewLink } from '../ui/button'
import { confirm } from '../ui/dialog'
import { Page } from '../ui/page'
import { Empty } from '../ui/states'
import { actions, Table } from '../ui/table'
import { Ago, Code, State } from '../ui/values'

const BUILDS_MS = 3000

export function Templates() {
  const { client, may } = useViewer()
  const builds = usePolled((signal) => client.builds.list({ signal }), [], BUILDS_MS)
  const ready = builds.data?.filter(({ state }) => state === 'ready').map(({ id }) => id)
  const versions = useLive((signal) => client.templates.list({ signal }), [ready?.join() ?? ''])
  const remove = (name: string) =>
    confirm(`Delete the template ${name}?`, {
      submit: 'Delete',
      consequence: 'All its versions and tags go. Sandboxes that were made from it go on.',
      action: () => client.templates.delete(name),
    })
  const offer = ({ name, version }: TemplateVersion) => (
    <>
      <a
        class="button"
        href={href(['sandboxes', 'new'], {
          template: name === 'base' ? name : `${name}:${version}`,
        })}
      >
        Start
      </a>
      {name !== 'base' && (
        <Button icon="trash" label={`Delete ${name}`} onClick={() => remove(name)} />
      )}
    </>
  )
  return (
    <Page
      title="Templates"
      lead="What sandboxes start from."
      actions={may.use && <NewLink to={href(['templates', 'new'])}>Build a template</NewLink>}
    >
      <Table<TemplateVersion>
        label="Templates"
        of={versions}
        keyOf={({ name, version }) => `${name}:${version}`}
        empty={<Empty icon="layers" title="No templates yet" />}
        columns={[
          { title: 'Name', cell: ({ name }) => <strong>{visible(name)}</strong> },
          { title: 'Tags', cell: ({ tags }) => visible(tags.join(', ')) },
          { title: 'Version', extra: true, cell: ({ version }) => <Code>{version}</Code> },
          {
            title: 'Built',
            width: 9,
            extra: true,
            cell: ({ createdAt }) => <Ago time={createdAt} />,
          },
          may.use && actions(7.5, offer),
        ]}
      />
      <h2>Builds</h2>
      <Table<Build>
        label="Builds"
        of={builds}
        keyOf={({ id }) => id}
        empty={
          <Empty icon="layers" title="No builds yet">
            Build from a Dockerfile or an image here, or from a directory with{' '}
            <code>bulkhead template build</code>.
          </Empty>
        }
        columns={[
          {
            title: 'Template',
            cell: ({ id, template }) => <a href={href(['templates', id])}>{visible(template)}</a>,
          },
          { title: 'State', width: 7, cell: ({ state }) => <State of={state} /> },
          {
            title: 'Reason',
            extra: true,
            cell: ({ reason = '' }) => <span class="muted">{visible(reason)}</span>,
          },
          {
            title: 'Begun',
            width: 9,
            extra: true,
            cell: ({ createdAt }) => <Ago time={createdAt} />,
          },
        ]}
      />
    </Page>
  )
}
