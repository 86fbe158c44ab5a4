/** A sandbox's settings, and who has access to it. */
import { useViewer } from '../../app/context'
import { changed } from '../../data/changes'
import { duration, mib, moment, size, visible } from '../../text/format'
import { Button } from '../../ui/button'
import { Card } from '../../ui/page'
import { Ago, Code, Facts } from '../../ui/values'
import { labelsOf } from '../sandboxes'
import { whom } from './actions'
import type { ViewProps } from './view'

export function Details({ sandbox, isOpen }: ViewProps) {
  const { may } = useViewer()
  const { info } = sandbox
  const shares = info.sharedWith?.map((name) => (
    <div class="row" key={name}>
      {name === '*' ? 'The whole project' : name}
      {isOpen && may.dispose(info) && (
        <Button
          icon="close"
          label={`Stop sharing with ${name}`}
          onClick={() => sandbox.unshare(whom(name)).finally(changed)}
        />
      )}
    </div>
  ))
  const entries = info.entries?.map(({ time, admin, reason }) => (
    <div key={time}>
      {admin}, <Ago time={time} />: {visible(reason)}
    </div>
  ))
  return (
    <div class="columns">
      <Card title="Machine">
        <Facts
          of={{
            Id: <Code>{info.id}</Code>,
            Template: [info.template, info.templateVersion].filter(Boolean).join(':'),
            Size: size(info) + (info.diskMib ? `, ${mib(info.diskMib)} disk` : ''),
            Engine: info.engine,
            Host: info.node,
            Created: moment(info.createdAt),
            Lifetime:
              info.expiresAt && `${info.lifetimeAction ?? 'delete'} at ${moment(info.expiresAt)}`,
            'When idle':
              !!info.idleTimeoutMs &&
              `${info.idleAction ?? 'suspend'} after ${duration(info.idleTimeoutMs)}`,
            Volumes: info.volumes?.map(({ name, path }) => `${name} at ${path}`).join('\n'),
            Variables: Object.keys(info.env).join(', '),
            Labels: labelsOf(info),
          }}
        />
      </Card>
      <Card title="Access">
        <Facts
          of={{
            Owner: info.owner ?? 'The whole project',
            'Shared with': shares?.length ? shares : info.owner && 'Nobody',
            Secrets: info.secrets?.map(({ name }) => name).join(', ') || 'None',
            'Entered by': entries,
          }}
        />
      </Card>
    </div>
  )
}
