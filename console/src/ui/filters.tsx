/** Filters, each of which is a parameter of the address. */
import { useEffect, useRef } from 'preact/hooks'
import { useRoute } from '../app/router'
import { Icon } from './icons'

const TYPING_MS = 250

export function SearchFilter({ name, label }: { name: string; label: string }) {
  const { query, setQuery } = useRoute()
  const input = useRef<HTMLInputElement>(null)
  const timer = useRef<number | undefined>(undefined)
  useEffect(() => {
    if (input.current && input.current !== document.activeElement)
      input.current.value = query[name] ?? ''
  }, [query[name]])
  useEffect(() => () => clearTimeout(timer.current), [])
  return (
    <label class="search">
      <Icon name="search" />
      <input
        ref={input}
        type="search"
        aria-label={label}
        placeholder={label}
        maxLength={256}
        onInput={({ currentTarget }) => {
          clearTimeout(timer.current)
          timer.current = setTimeout(
            () => setQuery({ [name]: currentTarget.value.trim() }),
            TYPING_MS,
          )
        }}
      />
    </label>
  )
}

export function ChoiceFilter({
  name,
  label,
  options,
}: {
  name: string
  label: string
  options: [string, string][]
}) {
  const { query, setQuery } = useRoute()
  return (
    <select
      aria-label={label}
      value={query[name] ?? ''}
      onChange={(event) => setQuery({ [name]: event.currentTarget.value })}
    >
      {options.map(([value, title]) => (
        <option key={value} value={value}>
          {title}
        </option>
      ))}
    </select>
  )
}

export function FlagFilter({ name, label }: { name: string; label: string }) {
  const { query, setQuery } = useRoute()
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={!!query[name]}
        onChange={(event) => setQuery({ [name]: event.currentTarget.checked ? 'yes' : undefined })}
      />
      <span>{label}</span>
    </label>
  )
}

export function DayFilter({ name, label }: { name: string; label: string }) {
  const { query, setQuery } = useRoute()
  return (
    <label class="check">
      <span>{label}</span>
      <input
        type="date"
        ref={(input) => {
          if (input && input !== document.activeElement) input.value = query[name] ?? ''
        }}
        onChange={(event) => setQuery({ [name]: event.currentTarget.value })}
      />
    </label>
  )
}
