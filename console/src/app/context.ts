/** Who is looking, and at which project. */
import type { Client, Installation } from 'bulkhead-sdk'
import { createContext } from 'preact'
import { useContext } from 'preact/hooks'

export type Caller = Awaited<ReturnType<Client['whoami']>>

export interface Viewer {
  client: Client
  me: Caller
  installation: Installation
}

interface Owned {
  owner?: string
  sharedWith?: string[]
}

export const ViewerContext = createContext<Viewer | undefined>(undefined)

/** `may` only hides what would be refused. The API decides. */
export function useViewer() {
  const viewer = useContext(ViewerContext)
  if (!viewer) throw new Error('a screen is shown outside the session')
  const { role, organisation, user = '' } = viewer.me
  const isOwn = (owner = user) => owner === user
  const may = {
    use: !role.endsWith('auditor'),
    manageProject: role.endsWith('admin'),
    manageOrganisation: role === 'admin',
    operate: organisation === 'default',
    /** Without an admin's reason. */
    enter: ({ owner, sharedWith = [] }: Owned) =>
      isOwn(owner) || [user, '*'].some((name) => sharedWith.includes(name)),
    /** To delete, share or replace. */
    dispose: ({ owner }: Owned) => isOwn(owner) || role.endsWith('admin'),
  }
  return { ...viewer, may }
}
