/** What each record says, in one line. */
import type {
  ActionRecord,
  EgressRecord,
  FoundRecord,
  LifecycleRecord,
  SecretRecord,
} from 'bulkhead-sdk'
import { capitalised } from './format'

export type Tone = 'good' | 'bad' | 'warn' | 'info' | 'plain'

export interface Line {
  label: string
  tone: Tone
  /** What it is about. A guest or a user may have chosen it. */
  subject: string
  remark: string
}

/** The gateway records what waits for an approval as not allowed. */
function isHeld({ reason }: EgressRecord): boolean {
  return reason === 'it needs an approval'
}

export function isDenial(found: FoundRecord): boolean {
  if (found.kind === 'lifecycle') return false
  if (found.kind === 'egress') return !found.record.allowed && !isHeld(found.record)
  return found.record.result === 'refused'
}

/** What only accompanies another record, such as the lookup before a request. */
export function isMinor(found: FoundRecord): boolean {
  if (found.kind === 'egress') {
    const { kind, rule = '' } = found.record
    const hasRequests = isHeld(found.record) || /^(\w+ )?https?:/.test(rule)
    return !isDenial(found) && (kind === 'connection' ? hasRequests : kind !== 'request')
  }
  if (found.kind === 'lifecycle' || found.record.result !== 'ok') return false
  if (found.kind === 'secret') return found.record.event === 'mask'
  const { action, details } = found.record
  return (
    ['command.attach', 'approval.request'].includes(action) ||
    (action === 'command.exit' && details?.exit_code === 0)
  )
}

function words(...parts: (string | number | false | undefined)[]): string {
  return parts.filter((part) => part !== undefined && part !== false && part !== '').join(' ')
}

function authority({ host, address, port, scheme }: EgressRecord): string {
  const name = host ?? address ?? ''
  const usual = !port || port === { http: 80, https: 443 }[scheme ?? '']
  return (name.includes(':') ? `[${name}]` : name) + (usual ? '' : `:${port}`)
}

function target(record: EgressRecord): string {
  const { kind, method, scheme, path } = record
  if (kind !== 'request') return authority(record)
  return words(
    method,
    `${scheme ?? 'https'}://${authority(record)}${path ?? ' (path not recorded)'}`,
  )
}

const PATH_BYTES_MAX = 300

export function isPathCut({ path = '' }: EgressRecord): boolean {
  // The cut leaves no part of a character.
  return new TextEncoder().encode(path).length > PATH_BYTES_MAX - 4
}

/** As the API's check takes it. A lookup does not say which port is to follow. */
export function attemptOf(record: EgressRecord): string {
  if (record.kind === 'request' && record.path) return target(record)
  return authority({ ...record, scheme: undefined, port: record.port || 443 })
}

function describeEgress(record: EgressRecord): Line {
  const { allowed, kind, rule, reason } = record
  if (!allowed && isHeld(record))
    return { label: 'Held', tone: 'warn', subject: target(record), remark: `${kind}: ${reason}` }
  const label = allowed ? capitalised(kind) : 'Denied'
  const remark = allowed ? (rule ? `by ${rule}` : reason) : `${kind}: ${reason}`
  return { label, tone: allowed ? 'good' : 'bad', subject: target(record), remark }
}

function quote(word: unknown): string {
  const text = String(word)
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`
}

function describeAction({ action, result, reason, details = {} }: ActionRecord): Line {
  const text = (name: string) => {
    const value = details[name]
    return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined
  }
  const went = result === 'ok' || result === 'begun'
  const failure = went ? '' : words(result, reason && `(${reason.replaceAll('_', ' ')})`)
  const tone = went ? 'plain' : result === 'refused' ? 'bad' : 'warn'

  if (action === 'command') {
    const argv = Array.isArray(details.argv) ? details.argv.map(quote).join(' ') : undefined
    const subject = text('shell') ?? argv ?? text('program') ?? ''
    return { label: 'Command', tone: went ? 'info' : tone, subject, remark: failure }
  }
  if (action === 'command.exit') {
    const status = text('exit_code')
    const remark = failure || words('status', status)
    const subject = text('program') ?? ''
    return { label: 'Exit', tone: status === '0' ? 'plain' : 'warn', subject, remark }
  }
  const about = text('path') ?? text('rule') ?? text('name') ?? text('port') ?? text('template')
  const label = result === 'refused' ? 'Refused' : 'Action'
  return { label, tone, subject: words(action, about), remark: failure }
}

function describeSecret(record: SecretRecord): Line {
  const { event, result, secret, secrets, method, host, path, command, reason } = record
  const where = host && words('→', method, host + (path ?? ''), command)
  return {
    label: event === 'use' ? 'Secret used' : result === 'refused' ? 'Refused' : 'Secret',
    tone: result === 'refused' ? 'bad' : result === 'failed' || event === 'use' ? 'warn' : 'plain',
    subject: words(event !== 'use' && event, secret ?? secrets?.join(', '), where),
    remark: words(result !== 'ok' && result, reason),
  }
}

function describeLifecycle({ type, snapshot, reason }: LifecycleRecord): Line {
  const [about = '', what = ''] = type.split('.')
  return {
    label: about === 'sandbox' ? 'State' : capitalised(about),
    tone: what === 'failed' ? 'bad' : about === 'approval' || what === 'entered' ? 'warn' : 'plain',
    subject: words(what, snapshot),
    remark: reason ?? '',
  }
}

export function describe(found: FoundRecord): Line {
  switch (found.kind) {
    case 'egress':
      return describeEgress(found.record)
    case 'action':
      return describeAction(found.record)
    case 'secret':
      return describeSecret(found.record)
    case 'lifecycle':
      return describeLifecycle(found.record)
  }
}

export function countOf(found: FoundRecord): number {
  return found.kind === 'lifecycle' ? 1 : (found.record.count ?? 1)
}

export function actorOf(found: FoundRecord): string {
  if (found.kind !== 'action' && found.kind !== 'secret') return ''
  const { user, key } = found.record
  return user ?? (!key || key === 'root' ? (key ?? '') : `key ${key}`)
}
