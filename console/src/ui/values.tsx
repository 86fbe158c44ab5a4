/** Single values: states, times, names and amounts. */
import type { ComponentChildren } from 'preact'
import { href } from '../app/router'
import { Store, useStore } from '../data/store'
import { capitalised, moment, relative, visible } from '../text/format'
import type { Tone } from '../text/records'

const TONES: Record<string, Tone> = {
  ...Object.fromEntries(['running', 'ready', 'granted'].map((state) => [state, 'good'])),
  ...Object.fromEntries(['creating', 'rebooting', 'building'].map((state) => [state, 'info'])),
  ...Object.fromEntries(
    ['paused', 'pending', 'draining', 'silent'].map((state) => [state, 'warn']),
  ),
  ...Object.fromEntries(['failed', 'denied', 'lost', 'quarantined'].map((state) => [state, 'bad'])),
}

export function toneOf(state: string): Tone {
  return TONES[state] ?? 'plain'
}

export function Badge({ tone, children }: { tone: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone}`}>{children}</span>
}

export function State({ of }: { of: string }) {
  return <Badge tone={toneOf(of)}>{capitalised(of)}</Badge>
}

/** For what a guest or a user has written. */
export function Code({ children }: { children: string }) {
  const text = visible(children)
  return <code title={text}>{text}</code>
}

const minutes = new Store(0)
setInterval(() => minutes.set(minutes.value + 1), 60_000)

export function Ago({ time }: { time: string }) {
  useStore(minutes)
  return (
    <time dateTime={time} title={moment(time)}>
      {relative(time)}
    </time>
  )
}

export function SandboxLink({ id, name }: { id: string; name?: string }) {
  return (
    <a href={href(['sandboxes', id])} class={name ? undefined : 'mono'}>
      {visible(name ?? id)}
    </a>
  )
}

interface MeterProps {
  label: string
  used: number
  limit?: number
  show: (value: number) => string
}

export function Meter({ label, used, limit, show }: MeterProps) {
  return (
    <div class="meter">
      <span class="muted">{label}</span>
      <p>
        <strong>{show(used)}</strong>{' '}
        <span class="muted">{limit === undefined ? '(no limit)' : `of ${show(limit)}`}</span>
      </p>
      {limit !== undefined && (
        <progress
          aria-label={label}
          class={used >= 0.9 * limit ? 'bad' : undefined}
          value={used}
          max={limit || 1}
        />
      )}
    </div>
  )
}

/** A fact without a value is left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([name, value]) =>
          (!!value || value === 0) && (
            <div key={name}>
              <dt>{name}</dt>
              <dd>{typeof value === 'string' ? visible(value, { keepLines: true }) : value}</dd>
            </div>
          ),
      )}
    </dl>
  )
}
