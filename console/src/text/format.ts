/** Numbers, times and strangers' texts, as people read them. */

/** Shows the characters that could hide or reorder what is around them. */
export function visible(text: string, { keepLines = false } = {}): string {
  return text.replace(/[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu, (each) => {
    const digits = (each.codePointAt(0) ?? 0).toString(16).padStart(4, '0')
    if (keepLines && '\n\t'.includes(each)) return each
    return each === '\n' ? '\\n' : digits.length > 4 ? `\\u{${digits}}` : `\\u${digits}`
  })
}

export function number(value: number): string {
  return value.toLocaleString('en')
}

export function plural(count: number, one: string, many = `${one}s`): string {
  return `${number(count)} ${count === 1 ? one : many}`
}

export function bytes(value: number): string {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB']
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(value), 1)) / 10), units.length - 1)
  return `${Number((value / 1024 ** power).toFixed(1))} ${units[power] ?? ''}`
}

export function mib(value: number): string {
  return bytes(value * 2 ** 20)
}

export function size(of: { cpus: number; memoryMib: number }): string {
  return `${plural(of.cpus, 'CPU')}, ${mib(of.memoryMib)}`
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' })
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' })
const WHOLE = new Intl.DateTimeFormat(undefined, { dateStyle: 'medium', timeStyle: 'long' })
const RELATIVE = new Intl.RelativeTimeFormat('en')

/** With the day, unless that is today. */
export function clock(time: string): string {
  const date = new Date(time)
  const isToday = date.toDateString() === new Date().toDateString()
  return `${isToday ? '' : `${DAY.format(date)} `}${CLOCK.format(date)}`
}

export function moment(time: string): string {
  return WHOLE.format(new Date(time))
}

export function relative(time: string): string {
  const seconds = (Date.parse(time) - Date.now()) / 1000
  const units = { day: 86400, hour: 3600, minute: 60 }
  for (const [unit, length] of Object.entries(units))
    if (Math.abs(seconds) >= length)
      return RELATIVE.format(Math.round(seconds / length), unit as keyof typeof units)
  return 'just now'
}

export function duration(ms: number): string {
  const units = Object.entries({ day: 86_400_000, hour: 3_600_000, minute: 60_000 })
  const [unit, length] = units.find(([, each]) => ms % each === 0) ?? ['second', 1000]
  return plural(ms / length, unit)
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1)
}

export function titleOf(named: { id: string; name?: string }): string {
  return named.name ?? named.id
}

/** Where that day, or so many later, begins in the browser's time zone. */
export function midnight(day: string | undefined, later = 0): Date | undefined {
  if (!day) return undefined
  const date = new Date(`${day}T00:00`)
  date.setDate(date.getDate() + later)
  return date
}
