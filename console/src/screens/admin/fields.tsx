/** The fields that the forms of the administration share. */
import type { Quota, Role, User } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { Field, type Values } from '../../ui/form'

export function roleOf(values: Values): Role {
  return values.text('role') as Role
}

/** `none` is the title of a further choice, which has no role. */
export function RoleFields({ none, grant }: { none?: string; grant?: User['grants'][number] }) {
  const { me, may } = useViewer()
  const roles = [
    'user',
    'auditor',
    'project-admin',
    ...(may.manageOrganisation ? ['organisation-auditor', 'admin'] : []),
  ]
  const projects = may.manageOrganisation ? me.projects.map(({ project }) => project) : [me.project]
  return (
    <div class="fields">
      <Field
        label="Project"
        name="project"
        options={projects}
        initial={grant?.project ?? me.project}
      />
      <Field
        label="Role"
        name="role"
        options={none ? [...roles, ['', none]] : roles}
        initial={grant?.role}
      />
    </div>
  )
}

export function limitsOf(values: Values) {
  return {
    sandboxes: values.number('sandboxes'),
    cpus: values.number('cpus'),
    memoryMib: values.number('memory'),
  }
}

export function LimitFields({ quota, withStorage }: { quota: Quota; withStorage?: boolean }) {
  const limit = { type: 'number', min: 0, placeholder: 'No limit' } as const
  return (
    <div class="fields">
      <Field label="Sandboxes" name="sandboxes" initial={quota.sandboxes} {...limit} />
      <Field label="CPUs" name="cpus" initial={quota.cpus} {...limit} />
      <Field label="Memory (MiB)" name="memory" initial={quota.memoryMib} {...limit} />
      {withStorage && (
        <Field label="Storage (MiB)" name="storage" initial={quota.storageMib} {...limit} />
      )}
    </div>
  )
}
