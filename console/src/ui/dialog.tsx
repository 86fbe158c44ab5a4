/** Modal dialogs. */
import type { ComponentChildren } from 'preact'
import { useEffect, useId, useLayoutEffect, useRef } from 'preact/hooks'
import { useRoute } from '../app/router'
import { changed } from '../data/changes'
import { asError } from '../data/load'
import { Store, useStore } from '../data/store'
import { visible } from '../text/format'
import { Button } from './button'
import { Form, type FormProps } from './form'
import { toastProblem } from './toast'

interface DialogProps {
  title: string
  /** It hides the page. */
  opaque?: boolean
  /** Without this it cannot be closed. */
  onClose?: () => void
  children: ComponentChildren
}

export function Dialog({ title, opaque, onClose, children }: DialogProps) {
  const dialog = useRef<HTMLDialogElement>(null)
  const id = useId()
  useLayoutEffect(() => {
    const [element, opener] = [dialog.current, document.activeElement]
    element?.showModal()
    return () => {
      element?.close()
      if (opener instanceof HTMLElement) opener.focus({ preventScroll: true })
    }
  }, [])
  // A browser closes a dialog at the second Escape whatever it says, and then the one behind it.
  const isLocked = !onClose
  useLayoutEffect(() => {
    const swallow = (event: KeyboardEvent) => event.key === 'Escape' && event.preventDefault()
    if (isLocked) addEventListener('keydown', swallow, true)
    return () => removeEventListener('keydown', swallow, true)
  }, [isLocked])
  return (
    <dialog
      ref={dialog}
      class={opaque ? 'opaque' : undefined}
      aria-labelledby={id}
      // A phone's Back is no key, and closes it all the same.
      onClose={({ currentTarget }) =>
        onClose ?? (currentTarget.isConnected && currentTarget.showModal())
      }
      onCancel={(event) => {
        event.preventDefault()
        onClose?.()
      }}
    >
      <h2 id={id}>{visible(title)}</h2>
      {children}
      {onClose && <Button icon="close" label="Close" onClick={onClose} />}
    </dialog>
  )
}

const shown = new Store<{ id: number; title: string; body: ComponentChildren } | undefined>(
  undefined,
)
let ids = 0

export function closeDialog(): void {
  shown.set(undefined)
}

export function showDialog(title: string, body: ComponentChildren): void {
  shown.set({ id: ++ids, title, body })
}

/** It closes once the action has succeeded, unless that has opened another. */
export function ask(title: string, form: Omit<FormProps, 'onCancel'>): void {
  const onSubmit: FormProps['onSubmit'] = async (values) => {
    const { id } = shown.value ?? {}
    try {
      await form.onSubmit(values)
    } catch (error) {
      // The dialog that would have shown it has been closed.
      if (shown.value?.id !== id) toastProblem(asError(error))
      throw error
    } finally {
      changed()
    }
    if (shown.value?.id === id) closeDialog()
  }
  showDialog(title, <Form {...form} onSubmit={onSubmit} onCancel={closeDialog} />)
}

/** For what cannot be undone. The focus begins on Cancel. */
export function confirm(
  title: string,
  {
    submit,
    consequence,
    action,
  }: { submit: string; consequence: ComponentChildren; action: () => Promise<unknown> },
): void {
  ask(title, { submit, tone: 'danger', onSubmit: action, children: <p>{consequence}</p> })
}

export function Dialogs() {
  const dialog = useStore(shown)
  useEffect(() => closeDialog, [useRoute().segments.join('/')])
  if (!dialog) return null
  return (
    <Dialog key={dialog.id} title={dialog.title} onClose={closeDialog}>
      {dialog.body}
    </Dialog>
  )
}
