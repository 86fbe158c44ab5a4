/** What each view of one sandbox is given. */
import type { Client, Sandbox } from 'bulkhead-sdk'

export interface ViewProps {
  sandbox: Sandbox
  /** It carries an admin's reason. */
  client: Client
  /** The viewer may change the sandbox and look into it. */
  isOpen: boolean
}
