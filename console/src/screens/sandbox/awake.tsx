/** Keeps a look at a view from waking its sandbox. */
import type { Sandbox } from 'bulkhead-sdk'
import type { ComponentChildren } from 'preact'
import { Empty } from '../../ui/states'

export function WhileRunning({
  sandbox,
  children,
}: {
  sandbox: Sandbox
  children: ComponentChildren
}) {
  const { state, quarantinedAt } = sandbox.info
  if (state === 'running') return <>{children}</>
  return (
    <Empty
      icon="box"
      title={quarantinedAt ? 'The sandbox is in quarantine' : `The sandbox is ${state}`}
    >
      {quarantinedAt ? 'An admin can release it.' : 'This view needs it to be running.'}
    </Empty>
  )
}
