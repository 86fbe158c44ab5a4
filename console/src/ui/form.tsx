/** Forms. The fields keep their own text, so a failure loses nothing that was typed. */
import type { ComponentChildren } from 'preact'
import { useId, useState } from 'preact/hooks'
import { asError } from '../data/load'
import type { ButtonTone } from './button'
import { Problem } from './states'

export class Values {
  constructor(readonly data: FormData) {}

  raw(name: string): string {
    const value = this.data.get(name)
    return typeof value === 'string' ? value : ''
  }

  text(name: string): string {
    return this.raw(name).trim()
  }

  optional(name: string): string | undefined {
    return this.text(name) || undefined
  }

  number(name: string): number | undefined {
    return this.text(name) ? Number(this.text(name)) : undefined
  }

  has(name: string): boolean {
    return this.data.has(name)
  }

  /** Of the boxes with that name, those that are ticked. */
  all(name: string): string[] {
    return this.data.getAll(name).filter((value) => typeof value === 'string')
  }

  lines(name: string): string[] {
    return this.#split(name, /[\r\n]/)
  }

  words(name: string): string[] {
    return this.#split(name, /[\s,]/)
  }

  pairs(name: string): Record<string, string> {
    return Object.fromEntries(
      this.lines(name).map((line) => {
        const at = line.indexOf('=')
        if (at < 1) throw new Error(`each line of the ${name} must be NAME=VALUE, unlike "${line}"`)
        return [line.slice(0, at).trim(), line.slice(at + 1).trim()]
      }),
    )
  }

  #split(name: string, separator: RegExp): string[] {
    return this.text(name)
      .split(separator)
      .map((part) => part.trim())
      .filter(Boolean)
  }
}

export interface FormProps {
  submit: string
  tone?: ButtonTone
  onSubmit: (values: Values) => unknown
  onCancel?: () => void
  onInput?: () => void
  children?: ComponentChildren
}

export function Form({
  submit,
  tone = 'primary',
  onSubmit,
  onCancel,
  onInput,
  children,
}: FormProps) {
  const [state, setState] = useState<{ busy?: boolean; error?: Error }>({})
  const send = async (form: HTMLFormElement) => {
    if (state.busy) return
    setState({ busy: true })
    try {
      await onSubmit(new Values(new FormData(form)))
      setState({})
    } catch (error) {
      setState({ error: asError(error) })
    }
  }
  return (
    <form
      class="stack"
      autocomplete="off"
      onInput={onInput}
      onSubmit={(event) => {
        event.preventDefault()
        void send(event.currentTarget)
      }}
    >
      {children}
      <Problem error={state.error} />
      <div class="buttons">
        {onCancel && (
          <button type="button" class="button" onClick={onCancel}>
            Cancel
          </button>
        )}
        <button class={`button ${tone}`} aria-busy={state.busy}>
          {submit}
        </button>
      </div>
    </form>
  )
}

interface FieldProps {
  label: string
  name: string
  hint?: ComponentChildren
  initial?: string | number
  placeholder?: string
  required?: boolean
  /** With `rows` it is for several lines, and with `options` a choice of values and their titles. */
  type?: 'text' | 'password' | 'number' | 'date'
  rows?: number
  options?: readonly (string | readonly [string, string])[]
  min?: number
  onChoose?: (value: string) => void
}

export function Field({ label, hint, initial, type, rows, options, min, ...rest }: FieldProps) {
  const id = useId()
  const { onChoose, ...attributes } = rest
  const common = { id, 'aria-describedby': hint ? `${id}-hint` : undefined, ...attributes }
  const typed = { ...common, defaultValue: initial?.toString(), spellcheck: false }
  const pairs = options?.map((each) => (typeof each === 'string' ? [each, each] : each))
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {pairs ? (
        <select {...common} onChange={(event) => onChoose?.(event.currentTarget.value)}>
          {pairs.map(([value, title]) => (
            <option key={value} value={value} selected={value === initial}>
              {title}
            </option>
          ))}
        </select>
      ) : rows ? (
        <textarea {...typed} rows={rows} class={type} autocapitalize="off" />
      ) : (
        <input {...typed} {...({ type } as object)} min={min} autocapitalize="off" />
      )}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  )
}

interface CheckProps {
  name: string
  value?: string
  initial?: boolean
  children: ComponentChildren
}

export function Check({ initial, children, ...rest }: CheckProps) {
  return (
    <label class="check">
      <input type="checkbox" defaultChecked={initial} {...rest} />
      <span>{children}</span>
    </label>
  )
}
