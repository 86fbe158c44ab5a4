/** Buttons, and a menu of them. */
import type { ComponentChildren } from 'preact'
import { useEffect, useRef, useState } from 'preact/hooks'
import { asError } from '../data/load'
import { Icon, type IconName } from './icons'
import { toastProblem } from './toast'

export type ButtonTone = 'primary' | 'danger' | 'plain'

interface ButtonProps {
  /** While its promise is pending the button is busy. A failure is shown. */
  onClick: () => unknown
  tone?: ButtonTone
  icon?: IconName
  /** For one that has only an icon, or whose text does not say what it is about. */
  label?: string
  disabled?: boolean
  'aria-expanded'?: boolean
  children?: ComponentChildren
}

export function Button({ onClick, tone = 'plain', icon, label, children, ...rest }: ButtonProps) {
  const [busy, setBusy] = useState(false)
  const click = async () => {
    if (busy) return
    setBusy(true)
    try {
      await onClick()
    } catch (error) {
      toastProblem(asError(error))
    }
    setBusy(false)
  }
  return (
    <button
      type="button"
      class={`button ${tone} ${children ? '' : 'bare'}`}
      aria-label={label}
      title={children ? undefined : label}
      aria-busy={busy}
      onClick={() => void click()}
      {...rest}
    >
      {icon && <Icon name={icon} />}
      {children}
    </button>
  )
}

export function NewLink({ to, children }: { to: string; children: ComponentChildren }) {
  return (
    <a class="button primary" href={to}>
      <Icon name="plus" />
      {children}
    </a>
  )
}

export function Menu({ title, children }: { title: string; children: ComponentChildren }) {
  const menu = useRef<HTMLDetailsElement>(null)
  useEffect(() => {
    const close = (event: Event) => {
      const { current } = menu
      const summary = current?.querySelector('summary')
      if (!current?.open || !summary || !(event.target instanceof Node)) return
      if (event instanceof KeyboardEvent ? event.key !== 'Escape' : summary.contains(event.target))
        return
      if (current.contains(document.activeElement)) summary.focus()
      current.open = false
    }
    const stop = new AbortController()
    for (const type of ['click', 'keydown']) addEventListener(type, close, { signal: stop.signal })
    return () => stop.abort()
  }, [])
  return (
    <details class="dropdown" ref={menu}>
      <summary class="button">{title}</summary>
      <div>{children}</div>
    </details>
  )
}
