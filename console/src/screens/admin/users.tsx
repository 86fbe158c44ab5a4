/** The organisation's people, and their roles. */
import type { Client, User } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { usePaged } from '../../data/paged'
import { plural } from '../../text/format'
import { Button } from '../../ui/button'
import { ask, confirm } from '../../ui/dialog'
import { Field } from '../../ui/form'
import { Empty } from '../../ui/states'
import { actions, Table } from '../../ui/table'
import { Ago, Badge } from '../../ui/values'
import { LimitFields, limitsOf, RoleFields, roleOf } from './fields'

function add(client: Client): void {
  ask('Add a user', {
    submit: 'Add the user',
    onSubmit: (values) =>
      client.users.add(values.text('name'), {
        project: values.text('project'),
        role: roleOf(values),
      }),
    children: (
      <>
        <Field
          label="Name"
          name="name"
          required
          hint="For single sign-on, the name that the provider gives."
        />
        <RoleFields />
      </>
    ),
  })
}

function changeRole(client: Client, { name, grants }: User, project: string): void {
  ask(`Set a role of ${name}`, {
    submit: 'Set the role',
    onSubmit: (values) =>
      values.text('role')
        ? client.users.grant(name, values.text('project'), roleOf(values))
        : client.users.revoke(name, values.text('project')),
    children: (
      <RoleFields
        none="No role in this project"
        grant={grants.find((each) => each.project === project) ?? grants[0]}
      />
    ),
  })
}

async function changeQuota(client: Client, name: string): Promise<void> {
  ask(`The quota of ${name}`, {
    submit: 'Save the quota',
    onSubmit: (values) => client.users.setQuota(name, limitsOf(values)),
    children: <LimitFields quota={await client.users.quota(name)} />,
  })
}

async function offboard(client: Client, name: string): Promise<void> {
  const { keys, sandboxes, secrets, sharedSecrets } = await client.users.holdings(name)
  const rotate = sharedSecrets.map((each) => each.name).join(', ')
  confirm(`Offboard ${name}?`, {
    submit: 'Offboard',
    consequence: `This ends their roles and ${plural(keys.length, 'key')}, suspends ${plural(sandboxes.length, 'sandbox', 'sandboxes')} and revokes ${plural(secrets.length, 'secret')}.${rotate && ` They have also set ${rotate}, which you should rotate.`}`,
    action: () => client.users.offboard(name),
  })
}

export function Users() {
  const { client, me, may } = useViewer()
  const users = usePaged((signal) => client.users.list({ signal }), [])
  const offer = (user: User, { name } = user) =>
    !user.offboardedAt && (
      <>
        <Button label={`Role of ${name}`} onClick={() => changeRole(client, user, me.project)}>
          Role
        </Button>
        {may.manageOrganisation && (
          <>
            <Button label={`Quota of ${name}`} onClick={() => changeQuota(client, name)}>
              Quota
            </Button>
            <Button
              icon="leave"
              label={`Offboard ${name}`}
              onClick={() => offboard(client, name)}
            />
          </>
        )}
      </>
    )
  const roles = ({ grants, offboardedAt }: User) => {
    const text = grants.map(({ project, role }) => `${role} in ${project}`).join(', ')
    return offboardedAt ? <Badge tone="plain">Offboarded</Badge> : <span title={text}>{text}</span>
  }
  return (
    <>
      <div class="row apart">
        <p class="muted">What a user makes is private to that user.</p>
        {may.manageOrganisation && (
          <Button tone="primary" icon="plus" onClick={() => add(client)}>
            Add user
          </Button>
        )}
      </div>
      <Table<User>
        label="Users"
        of={users}
        keyOf={({ name }) => name}
        empty={
          <Empty icon="people" title="No users yet">
            An admin adds people here. With single sign-on, their groups can give them roles.
          </Empty>
        }
        columns={[
          { title: 'Name', cell: ({ name }) => <strong>{name}</strong> },
          { title: 'Roles', extra: may.manageProject, cell: roles },
          {
            title: 'Added',
            width: 9,
            extra: true,
            cell: ({ createdAt }) => <Ago time={createdAt} />,
          },
          may.manageProject && actions(12, offer),
        ]}
      />
    </>
  )
}
