/** What stands in for data that is on its way, has failed, or does not exist. */
import type { ComponentChildren } from 'preact'
import type { Loaded } from '../data/load'
import { capitalised, visible } from '../text/format'
import { Icon, type IconName } from './icons'

export function Loading() {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  )
}

/** The API's messages put commands between backticks. */
export function Problem({ error }: { error?: Error }) {
  if (!error) return null
  const parts = capitalised(visible(error.message, { keepLines: true })).split('`')
  return (
    <div class="notice bad" role="alert">
      <Icon name="warning" />
      <p>{parts.map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}</p>
    </div>
  )
}

export function Notice({ children }: { children: ComponentChildren }) {
  return (
    <div class="notice warn">
      <Icon name="warning" />
      <p>{children}</p>
    </div>
  )
}

export function Missing({ hosts }: { hosts?: string[] }) {
  if (!hosts?.length) return null
  return (
    <Notice>This may lack the records of hosts that have not answered: {hosts.join(', ')}.</Notice>
  )
}

interface EmptyProps {
  icon: IconName
  title: string
  /** What to do next. */
  children?: ComponentChildren
  action?: ComponentChildren
}

export function Empty({ icon, title, children, action }: EmptyProps) {
  return (
    <div class="empty">
      <Icon name={icon} />
      <strong>{title}</strong>
      {children && <p>{children}</p>}
      {action}
    </div>
  )
}

export function When<T>({
  of,
  children,
}: {
  of: Loaded<T>
  children: (data: T) => ComponentChildren
}) {
  return (
    <>
      <Problem error={of.error} />
      {of.data !== undefined ? children(of.data) : !of.error && <Loading />}
    </>
  )
}
