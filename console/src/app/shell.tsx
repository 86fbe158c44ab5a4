/** What is around every screen: the navigation, the project, and the warnings. */
import { useEffect, useErrorBoundary, useRef, useState } from 'preact/hooks'
import { followChanges } from '../data/changes'
import { useLive } from '../data/load'
import { useStore } from '../data/store'
import { interrupted } from '../data/streams'
import { Button } from '../ui/button'
import { Dialogs } from '../ui/dialog'
import { Icon, Logo } from '../ui/icons'
import { Problem } from '../ui/states'
import { Toasts } from '../ui/toast'
import { useViewer } from './context'
import { href, navigate, useRoute } from './router'
import { Screen, SECTIONS } from './screens'
import { logOut } from './session'
import { toggleTheme } from './theme'

const COUNTED_MAX = 99

function PendingCount() {
  const { client } = useViewer()
  const { data } = useLive(
    (signal) => client.approvals.list({ state: 'pending', limit: 1000, signal }).all(),
    [],
  )
  if (!data?.length) return null
  return (
    <span class="count">
      {data.length > COUNTED_MAX ? `${COUNTED_MAX}+` : data.length}
      <span class="unseen"> pending</span>
    </span>
  )
}

function Navigation({ section }: { section: string }) {
  const { may } = useViewer()
  return (
    <nav aria-label="Sections">
      {SECTIONS.filter((each) => may.operate || !each.forOperators).map((each) => (
        <a
          key={each.path}
          href={href([each.path])}
          class={each.beginsGroup ? 'begins-group' : undefined}
          aria-current={each.path === section ? 'page' : undefined}
        >
          <Icon name={each.icon} />
          {each.title}
          {each.path === 'approvals' && <PendingCount />}
        </a>
      ))}
    </nav>
  )
}

function Account() {
  const { me, installation } = useViewer()
  return (
    <div class="account">
      <p>
        <strong>{me.user ?? me.keyName}</strong>
        <span class="muted">
          {me.role} · v{installation.version}
        </span>
      </p>
      <Button icon="theme" label="Switch between light and dark" onClick={toggleTheme} />
      <Button icon="leave" label="Log out" onClick={logOut} />
    </div>
  )
}

function Warnings() {
  const { installation } = useViewer()
  const isInterrupted = useStore(interrupted) > 0
  return (
    <div class="warnings" role="status">
      {installation.emulated && (
        <p>
          <Icon name="warning" />
          <span>
            <strong>VMs are emulated.</strong> That is no security boundary: run no untrusted code.
          </span>
        </p>
      )}
      {isInterrupted && (
        <p>
          <Icon name="refresh" />
          <span>The connection is lost. Reconnecting…</span>
        </p>
      )}
    </div>
  )
}

function Guarded() {
  const [error] = useErrorBoundary() as [Error | undefined, unknown]
  return error ? <Problem error={error} /> : <Screen />
}

export function Shell() {
  const { client, me } = useViewer()
  const { segments } = useRoute()
  const [isOpen, setOpen] = useState(false)
  const main = useRef<HTMLElement>(null)
  const section = segments[0] ?? ''
  const place = segments.slice(0, 2).join('/')
  const first = useRef(place)

  useEffect(() => followChanges(client), [client])
  useEffect(() => {
    setOpen(false)
    if (first.current !== place) main.current?.focus({ preventScroll: true })
    first.current = place
  }, [place])

  return (
    <div class="shell">
      <button class="skip" onClick={() => main.current?.focus()}>
        Skip to the content
      </button>
      <header class={isOpen ? 'side open' : 'side'}>
        <div class="brand">
          <Logo />
          <Button
            icon="menu"
            label="Menu"
            aria-expanded={isOpen}
            onClick={() => setOpen(!isOpen)}
          />
        </div>
        <div class="menu">
          <label class="project">
            <span>Project in {me.organisation}</span>
            <select
              aria-label={`Project in ${me.organisation}`}
              value={me.project}
              onChange={(event) =>
                navigate(href([section], { project: event.currentTarget.value }))
              }
            >
              {me.projects.map(({ project }) => (
                <option key={project}>{project}</option>
              ))}
            </select>
          </label>
          <Navigation section={section} />
          <Account />
        </div>
      </header>
      <main ref={main} tabIndex={-1}>
        <Warnings />
        <Guarded key={place} />
      </main>
      <Dialogs />
      <Toasts />
    </div>
  )
}
