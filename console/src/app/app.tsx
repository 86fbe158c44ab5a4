/** Gets from the first address to a session, and then shows the screens. */
import { Unauthenticated } from 'bulkhead-sdk'
import { useEffect, useMemo, useState } from 'preact/hooks'
import { useLoad } from '../data/load'
import { useStore } from '../data/store'
import { Form } from '../ui/form'
import { Loading, Problem } from '../ui/states'
import { type Viewer, ViewerContext } from './context'
import { Gate, Login, LoginAgain, resumeAs } from './login'
import { navigate, ROOT, useRoute } from './router'
import {
  finishSignOn,
  hasSession,
  isSignOnAnswer,
  onSessionChange,
  openWithTicket,
  sessionClient,
  sessionEnded,
  takeTicket,
} from './session'
import { Shell } from './shell'

async function describeViewer(project: string | undefined, signal: AbortSignal): Promise<Viewer> {
  const asked = sessionClient.withOptions({ project })
  const [me, installation] = await Promise.all([
    asked.whoami({ signal }),
    asked.installation({ signal }),
  ])
  const client = asked.withOptions({ project: me.project })
  return { client, me, installation }
}

function Session({ onLogin }: { onLogin: () => void }) {
  const { project } = useRoute().query
  const { data, error } = useLoad((signal) => describeViewer(project, signal), [project])
  const ended = useStore(sessionEnded)
  useEffect(
    () => onSessionChange(() => (data ? void resumeAs(data.me) : location.reload())),
    [data],
  )

  if (error instanceof Unauthenticated) return <Login onDone={onLogin} />
  if (!error && !data) return <Loading />
  if (!data)
    return (
      <Gate title="The console cannot open">
        <Problem error={error} />
        <a class="button" href={ROOT} target="_self">
          Start again
        </a>
      </Gate>
    )
  return (
    <ViewerContext.Provider value={data}>
      <Shell key={data.me.project} />
      {ended && <LoginAgain as={data.me} />}
    </ViewerContext.Provider>
  )
}

/** Someone else may have sent the link, so it does not replace a session unasked. */
function Switch({ name, onAnswer }: { name: string; onAnswer: (go: boolean) => Promise<void> }) {
  return (
    <Gate title="Switch to this link's session?">
      <p>
        You are logged in as <strong>{name}</strong>. Go on only if you made this link yourself.
      </p>
      <Form submit="Switch" onSubmit={() => onAnswer(true)} onCancel={() => void onAnswer(false)} />
    </Gate>
  )
}

function unlessEnded(error: unknown): undefined {
  if (error instanceof Unauthenticated) return undefined
  throw error
}

/** Returns whose session a link would replace, if it has not been used for that reason. */
async function arrive(ticket: string | undefined): Promise<string | undefined> {
  if (isSignOnAnswer()) {
    const query = new URLSearchParams(location.search)
    navigate(ROOT, { replace: true })
    navigate(await finishSignOn(query), { replace: true })
  }
  if (!ticket) return undefined
  const me = hasSession() ? await sessionClient.whoami().catch(unlessEnded) : undefined
  if (me) return me.user ?? me.keyName
  await openWithTicket(ticket)
  sessionEnded.set(false)
  return undefined
}

export function App() {
  const ticket = useMemo(takeTicket, [])
  const arrival = useLoad(async () => ({ replaces: await arrive(ticket) }), [])
  const [logins, setLogins] = useState(0)
  const onLogin = () => {
    sessionEnded.set(false)
    setLogins(logins + 1)
  }
  const onAnswer = async (go: boolean) => {
    if (go && ticket) await openWithTicket(ticket)
    onLogin()
  }
  useEffect(() => {
    // A link that is pasted over an open console changes only the part after the #.
    addEventListener('hashchange', () => location.hash.startsWith('#link=') && location.reload())
  }, [])

  if (!logins && arrival.error) return <Login error={arrival.error} onDone={onLogin} />
  if (!logins && !arrival.data) return <Loading />
  if (!logins && arrival.data?.replaces)
    return <Switch name={arrival.data.replaces} onAnswer={onAnswer} />
  return hasSession() ? <Session key={logins} onLogin={onLogin} /> : <Login onDone={onLogin} />
}
