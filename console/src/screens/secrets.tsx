/** Secrets: where each may go, and when it was last used. No value ever comes back. */
import type { Binding, Client, Secret, SecretRecord } from 'bulkhead-sdk'
import { useEffect, useState } from 'preact/hooks'
import { useViewer } from '../app/context'
import { href } from '../app/router'
import { asError, useLive } from '../data/load'
import { Button } from '../ui/button'
import { confirm } from '../ui/dialog'
import { Card, Page } from '../ui/page'
import { Empty, When } from '../ui/states'
import { Ago, Badge, Code, Facts, SandboxLink } from '../ui/values'
import { addDecoy, addSecret, rotateSecret, scopeOf, SCOPES } from './secret-forms'

export async function listSecrets(client: Client, isPerson: boolean, signal: AbortSignal) {
  const scopes = (['user', 'project', 'organisation'] as const).slice(isPerson ? 0 : 1)
  const lists = await Promise.all(
    scopes.map((scope) => client.secrets.list({ scope, signal }).all()),
  )
  return lists.flat()
}

interface Uses {
  found: ReadonlyMap<string, SecretRecord>
  /** For those that have none. */
  otherwise: string
}

const keyOf = ({ scope, secret }: Pick<SecretRecord, 'scope' | 'secret'>) =>
  `${scope ?? ''}/${secret ?? ''}`

/** Reads back through the records until it has found each secret's last use, or its creation. */
function useLastUses(secrets: Secret[] = []): Uses {
  const { client, me } = useViewer()
  const [uses, setUses] = useState<Uses>({ found: new Map(), otherwise: 'Searching…' })
  useEffect(() => {
    const stop = new AbortController()
    const made = new Map(
      secrets.map((each) => [
        keyOf({ ...each, secret: each.name }),
        Date.parse(each.createdAt ?? '') || 0,
      ]),
    )
    const found = new Map<string, SecretRecord>()
    const search = async () => {
      const since = new Date(Math.min(...made.values()))
      const filter = {
        kinds: ['secret'],
        text: 'use',
        since,
        limit: 500,
        signal: stop.signal,
      } as const
      for await (const { kind, record } of client.records.search(filter)) {
        if (kind !== 'secret' || record.event !== 'use' || record.result !== 'ok') continue
        const key = keyOf(record)
        const isAnothers =
          record.scope === 'user' &&
          record.owner !== me.user &&
          !secrets.some(({ version }) => version === record.version)
        if (isAnothers || found.has(key) || Date.parse(record.time) < (made.get(key) ?? Infinity))
          continue
        setUses({ found: new Map(found.set(key, record)), otherwise: 'Searching…' })
        if (found.size === made.size) break
      }
      return 'None in the records that you may see'
    }
    if (made.size > 0)
      void search()
        .catch((error: unknown) => `Not known: ${asError(error).message}`)
        .then((otherwise) => stop.signal.aborted || setUses({ found, otherwise }))
    return () => stop.abort()
  }, [secrets.map(({ id }) => id).join()])
  return uses
}

function describeBinding(binding: Binding): string {
  const { host, methods, paths, repository, header, query, form, json, ask } = binding
  const place =
    header ?? (query && `?${query}`) ?? (form && `form ${form}`) ?? (json && `JSON ${json}`)
  const parts = [
    methods?.join(','),
    host,
    paths?.join(' '),
    repository,
    place && `→ ${place}`,
    ask && `(asks for ${ask.join(', ')})`,
  ]
  return parts.filter(Boolean).join(' ')
}

function SecretCard({ secret, uses }: { secret: Secret; uses: Uses }) {
  const { client, may } = useViewer()
  const { name, scope, kind, bindings, variables, updatedAt, expiresAt, owner } = secret
  const use = uses.found.get(keyOf({ scope, secret: name }))
  const remove = () =>
    confirm(`Delete the secret ${name}?`, {
      submit: 'Delete',
      consequence: 'Every sandbox loses it at once, and its value cannot be recovered.',
      action: () => client.secrets.delete(name, { scope: scopeOf(secret) }),
    })
  return (
    <Card
      title={name}
      aside={
        <div class="row">
          {secret.decoy && <Badge tone="warn">Decoy</Badge>}
          {secret.held && <Badge tone="warn">Held since a restore</Badge>}
          <Badge tone="plain">{SCOPES[scopeOf(secret)]}</Badge>
          {may.use &&
            (scope === 'organisation' ? may.manageOrganisation : may.dispose({ owner })) && (
              <>
                <Button label={`Rotate ${name}`} onClick={() => rotateSecret(client, secret)}>
                  Rotate
                </Button>
                <Button icon="trash" label={`Delete ${name}`} onClick={remove} />
              </>
            )}
        </div>
      }
    >
      <Facts
        of={{
          'Bound to': bindings.map((each, index) => (
            <div key={index}>
              <Code>{describeBinding(each)}</Code>
            </div>
          )),
          Kind: kind,
          'Narrows to': secret.narrow,
          Variables: variables?.join(', '),
          'Last use': use ? (
            <>
              <a href={href(['audit'], { kind: 'secret', text: name })}>
                <Ago time={use.time} />
              </a>
              {use.sandbox && (
                <>
                  {' '}
                  by <SandboxLink id={use.sandbox} />
                </>
              )}
            </>
          ) : (
            uses.otherwise
          ),
          Set: (
            <>
              <Ago time={updatedAt} />
              {owner && ` by ${owner}`}
            </>
          ),
          Expires: expiresAt && <Ago time={expiresAt} />,
        }}
      />
    </Card>
  )
}

export function Secrets() {
  const viewer = useViewer()
  const { client, me, may } = viewer
  const secrets = useLive((signal) => listSecrets(client, !!me.user, signal), [])
  const uses = useLastUses(secrets.data)
  return (
    <Page
      title="Secrets"
      lead="The gateway adds a secret to requests for its hosts. No sandbox, and no screen, ever has its value."
      actions={
        may.use && (
          <>
            <Button onClick={() => addDecoy(viewer)}>Add a decoy</Button>
            <Button
              tone="primary"
              icon="plus"
              onClick={() => addSecret(viewer, may.manageOrganisation)}
            >
              Add secret
            </Button>
          </>
        )
      }
    >
      <When of={secrets}>
        {(all) =>
          all.length === 0 ? (
            <Empty icon="key" title="No secrets yet">
              {may.use
                ? 'Add a token with the hosts that may get it. Then choose it for a new sandbox.'
                : 'Users add them, each with the hosts that may get it.'}
            </Empty>
          ) : (
            <div class="columns">
              {all.map((secret) => (
                <SecretCard key={secret.id} secret={secret} uses={uses} />
              ))}
            </div>
          )
        }
      </When>
    </Page>
  )
}
