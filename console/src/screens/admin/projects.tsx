/** Projects, with what each uses of its quota. */
import { useViewer } from '../../app/context'
import { href } from '../../app/router'
import { useLive } from '../../data/load'
import { mib, number } from '../../text/format'
import { Button } from '../../ui/button'
import { ask } from '../../ui/dialog'
import { Field } from '../../ui/form'
import { Card } from '../../ui/page'
import { When } from '../../ui/states'
import { Meter } from '../../ui/values'
import { budgetOf, TripwireFields } from '../rules'
import { LimitFields, limitsOf } from './fields'

function Project({ name }: { name: string }) {
  const { client, may } = useViewer()
  const quota = useLive(
    (signal) => client.withOptions({ project: name }).projects.quota(name, { signal }),
    [name],
  )
  const edit = () => {
    if (!quota.data) return
    ask(`The quota of ${name}`, {
      submit: 'Save the quota',
      onSubmit: (values) =>
        client.projects.setQuota(name, {
          ...limitsOf(values),
          storageMib: values.number('storage'),
        }),
      children: <LimitFields quota={quota.data} withStorage />,
    })
  }
  const editTripwires = async () => {
    const present = await client.projects.tripwires(name)
    const decoys = (present.decoys ?? []).map((each) =>
      typeof each === 'string' ? { name: each } : each,
    )
    const attach = (wanted: string) => decoys.find((each) => each.name === wanted) ?? wanted
    ask(`The tripwires of ${name}`, {
      submit: 'Save the tripwires',
      onSubmit: (values) =>
        client.projects.setTripwires(name, {
          tripwires: values.lines('tripwires'),
          budgetBytes: budgetOf(values),
          decoys: values.words('decoys').map(attach),
        }),
      children: (
        <>
          <TripwireFields of={present} />
          <Field
            label="Decoys"
            name="decoys"
            initial={decoys.map((each) => each.name).join(', ')}
            hint="Every sandbox gets these secrets."
          />
        </>
      ),
    })
  }
  return (
    <Card
      title={name}
      aside={
        <div class="row">
          <a class="button" href={href([], { project: name })} aria-label={`Open ${name}`}>
            Open
          </a>
          {may.manageOrganisation && (
            <Button label={`Tripwires of ${name}`} onClick={editTripwires}>
              Tripwires
            </Button>
          )}
          {may.manageOrganisation && quota.data && (
            <Button label={`Quota of ${name}`} onClick={edit}>
              Quota
            </Button>
          )}
        </div>
      }
    >
      <When of={quota}>
        {({ used, sandboxes, cpus, memoryMib, storageMib }) => (
          <div class="meters">
            <Meter label="Sandboxes" used={used.sandboxes ?? 0} limit={sandboxes} show={number} />
            <Meter label="CPUs" used={used.cpus ?? 0} limit={cpus} show={number} />
            <Meter label="Memory" used={used.memoryMib ?? 0} limit={memoryMib} show={mib} />
            <Meter label="Storage" used={used.storageMib ?? 0} limit={storageMib} show={mib} />
          </div>
        )}
      </When>
    </Card>
  )
}

export function Projects() {
  const { client, may } = useViewer()
  const caller = useLive((signal) => client.whoami({ signal }), [])
  const create = () =>
    ask('New project', {
      submit: 'Create the project',
      onSubmit: async (values) => {
        await client.projects.create(values.text('name'))
        // The list of projects at the side is read once for each load.
        location.reload()
      },
      children: <Field label="Name" name="name" required />,
    })
  return (
    <>
      <div class="row apart">
        <p class="muted">No project sees another's sandboxes or records.</p>
        {may.manageOrganisation && (
          <Button tone="primary" icon="plus" onClick={create}>
            New project
          </Button>
        )}
      </div>
      <When of={caller}>
        {({ projects }) => projects.map(({ project }) => <Project key={project} name={project} />)}
      </When>
    </>
  )
}
