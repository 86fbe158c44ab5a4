/** The parts that screens are laid out with. */
import type { ComponentChildren } from 'preact'
import { useEffect, useRef } from 'preact/hooks'
import { href } from '../app/router'
import { capitalised, visible } from '../text/format'

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Bulkhead`
  }, [title])
}

interface PageProps {
  title: string
  /** The section that it is part of. */
  parent?: string
  badges?: ComponentChildren
  lead?: ComponentChildren
  actions?: ComponentChildren
  children: ComponentChildren
}

export function Page({ title, parent, badges, lead, actions, children }: PageProps) {
  useTitle(visible(title))
  return (
    <div class="page stack">
      <div class="heading">
        <div>
          {parent && (
            <a class="parent" href={href([parent])}>
              ← {capitalised(parent)}
            </a>
          )}
          <div class="row">
            <h1>{visible(title)}</h1>
            {badges}
          </div>
          {lead && <p class="muted">{lead}</p>}
        </div>
        {actions && <div class="row">{actions}</div>}
      </div>
      {children}
    </div>
  )
}

interface CardProps {
  title: string
  aside?: ComponentChildren
  children: ComponentChildren
}

export function Card({ title, aside, children }: CardProps) {
  return (
    <section class="card stack">
      <div class="row apart">
        <h2>{visible(title)}</h2>
        {aside}
      </div>
      {children}
    </section>
  )
}

/** Each is the last segment of its address, and its title. */
export function Tabs({
  base,
  tabs,
  present,
}: {
  base: string[]
  tabs: [string, string][]
  present: string
}) {
  const list = useRef<HTMLElement>(null)
  useEffect(() => {
    const link = list.current?.querySelector<HTMLElement>('[aria-current]')
    if (link && list.current)
      list.current.scrollLeft = link.offsetLeft - list.current.clientWidth / 2
  }, [present])
  return (
    <nav class="tabs" aria-label="Views" ref={list}>
      {tabs.map(([path, title]) => (
        <a
          key={path}
          href={href([...base, path])}
          aria-current={path === present ? 'page' : undefined}
        >
          {title}
        </a>
      ))}
    </nav>
  )
}
