/** API keys, logins and sessions. */
import type { Client, Key } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { usePaged } from '../../data/paged'
import { Button } from '../../ui/button'
import { ask, confirm, showDialog } from '../../ui/dialog'
import { Field, type Values } from '../../ui/form'
import { Empty } from '../../ui/states'
import { actions, Table } from '../../ui/table'
import { Ago, Badge } from '../../ui/values'
import { RoleFields, roleOf } from './fields'

const DAY_MS = 86_400_000

function create(client: Client): void {
  const onSubmit = async (values: Values) => {
    const days = values.number('days')
    const { key = '' } = await client.keys.create(values.text('name'), {
      project: values.text('project'),
      role: roleOf(values),
      user: values.optional('user'),
      expiresAt: days ? new Date(Date.now() + days * DAY_MS) : undefined,
    })
    showDialog(
      'Copy the key now',
      <div class="stack">
        <p>It is shown only this once.</p>
        <pre>{key}</pre>
        <div class="buttons">
          <Button tone="primary" onClick={() => navigator.clipboard.writeText(key)}>
            Copy
          </Button>
        </div>
      </div>,
    )
  }
  ask('New API key', {
    submit: 'Create the key',
    onSubmit,
    children: (
      <>
        <Field label="Name" name="name" required />
        <RoleFields />
        <div class="fields">
          <Field label="User" name="user" placeholder="A service account" />
          <Field
            label="Expires after (days)"
            name="days"
            type="number"
            min={1}
            placeholder="Never"
          />
        </div>
      </>
    ),
  })
}

export function Keys() {
  const { client, me } = useViewer()
  const keys = usePaged((signal) => client.keys.list({ signal }), [])
  const revoke = ({ id, name, session }: Key) =>
    confirm(`Revoke ${session ? 'this session of ' : ''}${name}?`, {
      submit: 'Revoke',
      consequence: session
        ? `Its open requests and its tokens end at once. Keys that were made in it stay: search the audit for ${id}.`
        : `Its open requests end at once, and so do its tokens and the keys that it has made.${id === me.key ? ' You are logged in with this key.' : ''}`,
      action: () => client.keys.revoke(id),
    })
  const title = ({ name, session, login }: Key) => (
    <>
      <strong>{name}</strong>{' '}
      {(session ?? login) && <Badge tone="plain">{session ? 'Console session' : 'Login'}</Badge>}
    </>
  )
  return (
    <>
      <div class="row apart">
        <p class="muted">A key ends with the key that has made it.</p>
        <Button tone="primary" icon="plus" onClick={() => create(client)}>
          New key
        </Button>
      </div>
      <Table<Key>
        label="Keys"
        of={keys}
        keyOf={({ id }) => id}
        empty={<Empty icon="key" title="No keys yet" />}
        columns={[
          { title: 'Name', cell: title },
          {
            title: 'Begins',
            width: 7.5,
            extra: true,
            cell: ({ prefix, session }) => !session && <code>{prefix}</code>,
          },
          { title: 'User', width: 9, extra: true, cell: ({ user }) => user },
          { title: 'Role', cell: ({ role, project }) => `${role} in ${project}` },
          {
            title: 'Expires',
            width: 8,
            extra: true,
            cell: ({ expiresAt }) => (expiresAt ? <Ago time={expiresAt} /> : 'never'),
          },
          actions(3.5, (key) => (
            <Button
              icon="trash"
              label={`Revoke ${key.session ? 'a session of ' : ''}${key.name}`}
              onClick={() => revoke(key)}
            />
          )),
        ]}
      />
    </>
  )
}
