/** The form that creates a sandbox. */
import type { Client } from 'bulkhead-sdk'
import { useViewer } from '../app/context'
import { href, navigate, useRoute } from '../app/router'
import { useLoad } from '../data/load'
import { Check, Field, Form, type Values } from '../ui/form'
import { Card, Page } from '../ui/page'
import { When } from '../ui/states'
import { RuleFields, rulesOf } from './rules'
import { listSecrets } from './secrets'

async function choices(client: Client, isPerson: boolean, signal: AbortSignal) {
  const [versions, secrets] = await Promise.all([
    client.templates.list({ signal }),
    listSecrets(client, isPerson, signal),
  ])
  const tagged = versions.flatMap(({ name, tags }) =>
    tags.map((tag) => (tag === 'default' ? name : `${name}:${tag}`)),
  )
  return {
    templates: [...new Set(['base', ...tagged])],
    secrets: [...new Set(secrets.map(({ name }) => name))],
  }
}

export function NewSandbox() {
  const { client, me } = useViewer()
  const { snapshot, template } = useRoute().query
  const offered = useLoad((signal) => choices(client, !!me.user, signal), [])
  const create = async (values: Values) => {
    const hours = values.number('hours')
    const { id } = await client.sandboxes.create({
      name: values.optional('name'),
      snapshot,
      template: values.optional('template'),
      cpus: values.number('cpus'),
      memoryMib: values.number('memory'),
      diskMib: values.number('disk'),
      maxLifetimeMs: hours && hours * 3_600_000,
      policy: rulesOf(values),
      secrets: values.all('secrets'),
      env: values.pairs('variables'),
      labels: values.pairs('labels'),
    })
    navigate(href(['sandboxes', id]))
  }
  const amount = { type: 'number', min: 1, placeholder: 'Default' } as const
  return (
    <Page
      title="New sandbox"
      parent="sandboxes"
      lead={snapshot && `From the snapshot ${snapshot}.`}
    >
      <When of={offered}>
        {({ templates, secrets }) => (
          <Form
            submit="Create sandbox"
            onSubmit={create}
            onCancel={() => navigate(href(['sandboxes']))}
          >
            <Card title="Machine">
              <div class="fields">
                <Field label="Name" name="name" placeholder="Optional" />
                {!snapshot && (
                  <Field
                    label="Template"
                    name="template"
                    options={[...new Set([...templates, template ?? 'base'])]}
                    initial={template}
                  />
                )}
                <Field label="Delete after (hours)" name="hours" {...amount} placeholder="Never" />
              </div>
              {!snapshot && (
                <div class="fields">
                  <Field label="CPUs" name="cpus" {...amount} />
                  <Field label="Memory (MiB)" name="memory" {...amount} />
                  <Field label="Disk (MiB)" name="disk" {...amount} />
                </div>
              )}
              <div class="fields">
                <Field
                  label="Variables"
                  name="variables"
                  rows={2}
                  hint="NAME=VALUE on each line. The guest can read these."
                />
                <Field label="Labels" name="labels" rows={2} hint="NAME=VALUE on each line." />
              </div>
            </Card>
            <Card
              title="Network"
              aside={<span class="muted">Without a rule, it reaches nothing.</span>}
            >
              <RuleFields />
            </Card>
            {secrets.length > 0 && (
              <Card
                title="Secrets"
                aside={<span class="muted">It can use them, and never sees them.</span>}
              >
                <div class="row">
                  {secrets.map((name) => (
                    <Check key={name} name="secrets" value={name}>
                      {name}
                    </Check>
                  ))}
                </div>
              </Card>
            )}
          </Form>
        )}
      </When>
    </Page>
  )
}
