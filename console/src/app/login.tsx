/** Logging in, at first and when a session has ended. */
import type { ComponentChildren } from 'preact'
import { changed } from '../data/changes'
import { useLoad } from '../data/load'
import { Dialog } from '../ui/dialog'
import { Field, Form } from '../ui/form'
import { Logo } from '../ui/icons'
import { useTitle } from '../ui/page'
import { Problem } from '../ui/states'
import type { Caller } from './context'
import { anonymousClient, beginSignOn, openWithKey, sessionClient, sessionEnded } from './session'

export function Gate({ title, children }: { title: string; children: ComponentChildren }) {
  useTitle(title)
  return (
    <main class="gate">
      <Logo />
      <div class="card stack">
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  )
}

function Ways({ onDone }: { onDone: () => unknown }) {
  const { data } = useLoad((signal) => anonymousClient.login.methods({ signal }), [])
  if (!isSecureContext)
    return <Problem error={new Error('the console needs HTTPS, or an address on localhost')} />
  return (
    <>
      {data?.singleSignOn && (
        <>
          <Form submit="Log in with single sign-on" onSubmit={beginSignOn} />
          <p class="divider">or</p>
        </>
      )}
      <Form
        submit="Log in with the key"
        tone={data?.singleSignOn ? 'plain' : 'primary'}
        onSubmit={async (values) => {
          await openWithKey(values.text('key'))
          await onDone()
        }}
      >
        <Field label="API key" name="key" type="password" required />
      </Form>
      <p class="muted">
        Or run <code>bulkhead console</code>, which prints a link that logs in once.
      </p>
    </>
  )
}

export function Login({ error, onDone }: { error?: Error; onDone: () => void }) {
  return (
    <Gate title="Log in">
      <Problem error={error} />
      <Ways onDone={onDone} />
    </Gate>
  )
}

/** Goes on with the screen as it is, unless the session is now someone else's. */
export async function resumeAs(as: Caller): Promise<void> {
  const me = await sessionClient.whoami().catch(() => undefined)
  const same = me?.organisation === as.organisation && (me.user ?? me.key) === (as.user ?? as.key)
  if (same) {
    sessionEnded.set(false)
    changed()
  } else {
    location.reload()
  }
}

/** The screen stays behind it, so that the same person finds a form as it was. */
export function LoginAgain({ as }: { as: Caller }) {
  return (
    <Dialog title="Your session has ended" opaque>
      <div class="ways stack">
        <Ways onDone={() => resumeAs(as)} />
      </div>
    </Dialog>
  )
}
