/** The forms that store a secret. The SDK seals the value before it leaves the page. */
import type { Client, Secret, SecretOptions } from 'bulkhead-sdk'
import type { Viewer } from '../app/context'
import { ask } from '../ui/dialog'
import { Field, type Values } from '../ui/form'
import { toast } from '../ui/toast'

export const SCOPES = { user: 'Only you', project: 'The project', organisation: 'The organisation' }

type Scope = keyof typeof SCOPES

export function scopeOf({ scope }: Secret): Scope {
  return scope === 'sandbox' ? 'project' : scope
}

function ValueField({ label }: { label: string }) {
  const hint = 'It is sealed in this browser, and only credd can open it.'
  return <Field label={label} name="value" type="password" rows={2} required hint={hint} />
}

/** One line loses the line break that was copied with it. A file's text stays as it is. */
function valueOf(values: Values): string {
  return values.raw('value').replace(/^([^\r\n]*)\r?\n$/, '$1')
}

/** The client with the key that it seals to. */
export async function sealing(client: Client): Promise<Client> {
  const { sealKey } = await client.installation()
  if (!sealKey) throw new Error('credd is down, so no secret can be stored now')
  return client.withOptions({ sealKey })
}

async function store(client: Client, name: string, options: SecretOptions): Promise<void> {
  await (await sealing(client)).secrets.set(name, options)
}

function some(list: string[]): string[] | undefined {
  return list.length > 0 ? list : undefined
}

export function addSecret({ client, me }: Viewer, isAdmin: boolean): void {
  const offered = Object.entries(SCOPES).filter(
    ([scope]) => scope === 'project' || (scope === 'user' ? me.user : isAdmin),
  )
  const onSubmit = async (values: Values) => {
    const [name, scope] = [values.text('name'), values.text('scope') as Scope]
    for await (const each of client.secrets.list({ scope }))
      if (each.name === name)
        throw new Error(`there is a secret ${name} already; rotate that, or choose another name`)
    await store(client, name, {
      scope,
      value: valueOf(values),
      hosts: values.words('hosts'),
      header: values.optional('header'),
      methods: some(values.words('methods')),
      paths: some(values.words('paths')),
      narrow: values.optional('narrow'),
      variables: some(values.words('variables')),
    })
    toast(`Stored ${name}`)
  }
  ask('Add a secret', {
    submit: 'Seal and store',
    onSubmit,
    children: (
      <>
        <div class="fields">
          <Field label="Name" name="name" required />
          <Field label="Who may use it" name="scope" options={offered} />
        </div>
        <ValueField label="Value" />
        <Field
          label="Hosts"
          name="hosts"
          required
          placeholder="api.example.com"
          hint="Only these ever get it, and only over HTTPS."
        />
        <div class="fields">
          <Field
            label="Header"
            name="header"
            placeholder="Authorization: Bearer {}"
            hint="{} stands for the value."
          />
          <Field
            label="Variables"
            name="variables"
            placeholder="Optional"
            hint="They get a placeholder."
          />
        </div>
        <div class="fields">
          <Field label="Methods" name="methods" placeholder="All" />
          <Field label="Paths" name="paths" placeholder="All" />
        </div>
        <Field
          label="Narrow to"
          name="narrow"
          placeholder="Optional"
          hint="From its first use, a sandbox has only what this profile allows too."
        />
        <p class="muted">
          For OAuth, AWS, SSH and the other kinds, use <code>bulkhead secret set</code>.
        </p>
      </>
    ),
  })
}

export function addDecoy({ client }: Viewer): void {
  const onSubmit = async (values: Values) => {
    const variables = some(values.words('variables'))
    await store(client, values.text('name'), {
      scope: 'project',
      decoy: true,
      value: valueOf(values),
      variables,
    })
    toast(`Stored ${values.text('name')}`)
  }
  ask('Add a decoy', {
    submit: 'Store the decoy',
    onSubmit,
    children: (
      <>
        <p>Guests get its value, so make one up. A sandbox that sends it is quarantined.</p>
        <Field label="Name" name="name" required />
        <Field label="Value" name="value" required />
        <Field
          label="Variables"
          name="variables"
          placeholder="Optional"
          hint="They get the value."
        />
      </>
    ),
  })
}

export function rotateSecret(client: Client, { id, name, ...shown }: Secret): void {
  const scope = scopeOf({ id, name, ...shown })
  const onSubmit = async (values: Values) => {
    // Someone may have narrowed it since the screen was loaded.
    const present = (await client.secrets.list({ scope }).all()).find((each) => each.id === id)
    if (!present) throw new Error(`the secret ${name} has been deleted`)
    const { kind, options, variables, projects, bindings, ratePerMinute } = present
    const day = values.optional('expires')
    const expiresAt = day ? new Date(`${day}T23:59:59`) : present.expiresAt
    const kept = {
      decoy: present.decoy,
      kind,
      options,
      variables,
      projects,
      bindings,
      ratePerMinute,
      expiresAt,
    }
    await store(client, name, { ...kept, scope, value: valueOf(values) })
    toast(`Rotated ${name}`)
  }
  ask(`Rotate ${name}`, {
    submit: 'Replace the value',
    onSubmit,
    children: (
      <>
        <p>Its bindings stay. Sandboxes use the new value from their next request on.</p>
        <ValueField label="New value" />
        {shown.expiresAt && (
          <Field
            label="New expiry"
            name="expires"
            type="date"
            hint="Without one, the present expiry stays."
          />
        )}
      </>
    ),
  })
}
