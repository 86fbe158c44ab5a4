/** Sinks: where the project's records go, and whether they arrive. */
import type { Client, Sink, SinkOptions } from 'bulkhead-sdk'
import { useState } from 'preact/hooks'
import { useViewer } from '../../app/context'
import { asError, usePolled } from '../../data/load'
import { midnight } from '../../text/format'
import { Button } from '../../ui/button'
import { ask, confirm } from '../../ui/dialog'
import { Check, Field, type Values } from '../../ui/form'
import { Card } from '../../ui/page'
import { Empty, When } from '../../ui/states'
import { toast, toastProblem } from '../../ui/toast'
import { Ago, Badge, Code, Facts } from '../../ui/values'
import { sealing } from '../secret-forms'

type Type = SinkOptions['type']

const KINDS = ['action', 'lifecycle', 'egress', 'secret'] as const
// prettier-ignore
const TYPES: Record<Type, { title: string; url?: string; token: string; needsToken?: boolean }> = {
  webhook: { title: 'Signed webhook', url: 'https://siem.example.com/hook', token: 'Signing key', needsToken: true },
  otlp: { title: 'OpenTelemetry collector', url: 'https://otel.example.com:4318', token: 'Token, if it needs one' },
  syslog: { title: 'Syslog over TLS', url: 'tls://logs.example.com:6514', token: 'Client certificate and key, if it needs them' },
  chat: { title: 'Chat, for approvals and tripwires', token: 'URL of its incoming webhook', needsToken: true },
}

function SinkFields({ sink }: { sink?: Sink }) {
  const [type, setType] = useState<Type>(sink?.type ?? 'webhook')
  const { url, token, needsToken } = TYPES[type]
  return (
    <>
      <div class="fields">
        {!sink && <Field label="Name" name="name" required />}
        <Field
          label="Type"
          name="type"
          initial={type}
          options={Object.entries(TYPES).map(([value, { title }]) => [value, title] as const)}
          onChoose={(value) => setType(value as Type)}
        />
      </div>
      {url && <Field label="URL" name="url" required initial={sink?.url} placeholder={url} />}
      <Field
        label={token}
        name="token"
        type="password"
        rows={2}
        required={needsToken}
        hint={`It is sealed in this browser.${sink?.hasToken ? ' The old one is not kept.' : ''}`}
      />
      {type === 'otlp' && (
        <Field
          label="Header"
          name="header"
          initial={sink?.header}
          placeholder="Authorization: Bearer {}"
        />
      )}
      {url && (
        <>
          <Field
            label="Format"
            name="format"
            initial={sink?.format}
            options={[
              ['json', 'JSON'],
              ['ocsf', 'OCSF'],
            ]}
          />
          <div class="row" role="group" aria-label="Kinds of record">
            {KINDS.map((kind) => (
              <Check
                key={kind}
                name="kinds"
                value={kind}
                initial={sink?.kinds?.includes(kind) ?? true}
              >
                {kind}
              </Check>
            ))}
          </div>
        </>
      )}
      <Field
        label="Send records since"
        name="since"
        type="date"
        hint={sink ? 'Without a day, it goes on where it is.' : 'Without a day, it begins now.'}
      />
    </>
  )
}

function editSink(client: Client, sink?: Sink): void {
  const onSubmit = async (values: Values) => {
    const [name, type] = [sink?.name ?? values.text('name'), values.text('type') as Type]
    const kinds = KINDS.filter((kind) => values.all('kinds').includes(kind))
    if (type !== 'chat' && kinds.length === 0) throw new Error('choose at least one kind of record')
    if (!sink && (await client.sinks.list()).some((each) => each.name === name))
      throw new Error(`there is a sink ${name} already; change that, or choose another name`)
    await (
      await sealing(client)
    ).sinks.set(name, {
      type,
      url: values.optional('url'),
      token: values.optional('token'),
      header: values.optional('header'),
      format: values.optional('format') as SinkOptions['format'],
      kinds: kinds.length % KINDS.length > 0 ? kinds : undefined,
      since: midnight(values.optional('since'))?.toISOString(),
    })
    toast(`Saved ${name}`)
  }
  ask(sink ? `Change the sink ${sink.name}` : 'Add a sink', {
    submit: 'Save the sink',
    onSubmit,
    children: <SinkFields sink={sink} />,
  })
}

function SinkCard({ sink }: { sink: Sink }) {
  const { client, may } = useViewer()
  const { name, type, url, failure, failingSince, deliveredAt } = sink
  const test = () =>
    client.sinks.test(name).then(
      () => toast(`${name} has taken a test record`),
      (error: unknown) => toastProblem(asError(error)),
    )
  const remove = () =>
    confirm(`Remove the sink ${name}?`, {
      submit: 'Remove',
      consequence: 'It gets no more records, and its token is deleted.',
      action: () => client.sinks.delete(name),
    })
  return (
    <Card
      title={name}
      aside={
        <div class="row">
          <Badge tone={failure ? 'bad' : 'good'}>{failure ? 'Failing' : 'Sending'}</Badge>
          {may.manageProject && (
            <>
              <Button label={`Test ${name}`} onClick={() => void test()}>
                Test
              </Button>
              <Button label={`Change ${name}`} onClick={() => editSink(client, sink)}>
                Change
              </Button>
              <Button icon="trash" label={`Remove ${name}`} onClick={remove} />
            </>
          )}
        </div>
      }
    >
      <Facts
        of={{
          Type: type && TYPES[type].title,
          URL: url && <Code>{url}</Code>,
          Format: sink.format?.toUpperCase(),
          Kinds: sink.kinds?.join(', '),
          Delivered: sink.delivered.toLocaleString(),
          Rejected: sink.rejected,
          'Last delivery': deliveredAt && <Ago time={deliveredAt} />,
          'Failing since': failingSince && <Ago time={failingSince} />,
          Cause: failure,
          'Added by': sink.user ?? sink.key,
        }}
      />
    </Card>
  )
}

export function Sinks() {
  const { client, me, may } = useViewer()
  const sinks = usePolled((signal) => client.sinks.list({ signal }), [], 2000)
  return (
    <div class="stack">
      <div class="row">
        <p class="muted">Each sink gets the records of the project {me.project}, in order.</p>
        {may.manageProject && (
          <Button tone="primary" icon="plus" onClick={() => editSink(client)}>
            Add a sink
          </Button>
        )}
      </div>
      <When of={sinks}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon="audit" title="No sinks yet">
              An admin can send the records to a webhook, a collector, syslog or a chat.
            </Empty>
          ) : (
            <div class="columns">
              {all.map((sink) => (
                <SinkCard key={sink.name} sink={sink} />
              ))}
            </div>
          )
        }
      </When>
    </div>
  )
}
