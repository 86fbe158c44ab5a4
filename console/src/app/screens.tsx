/** Which screen each address has. */
import type { ComponentType } from 'preact'
import { Administration } from '../screens/admin/administration'
import { Hosts } from '../screens/admin/hosts'
import { Approvals } from '../screens/approvals'
import { Audit } from '../screens/audit'
import { BuildScreen, NewBuild } from '../screens/builds'
import { NewSandbox } from '../screens/new-sandbox'
import { Overview } from '../screens/overview'
import { SandboxScreen } from '../screens/sandbox/sandbox'
import { Sandboxes } from '../screens/sandboxes'
import { Secrets } from '../screens/secrets'
import { Pools, Snapshots, Volumes } from '../screens/storage'
import { Templates } from '../screens/templates'
import type { IconName } from '../ui/icons'
import { Page } from '../ui/page'
import { Empty } from '../ui/states'
import { href, useRoute } from './router'

interface Section {
  path: string
  title: string
  icon: IconName
  Screen: ComponentType
  /** For PATH/new, and for PATH/ID. */
  New?: ComponentType
  One?: ComponentType<{ id: string }>
  beginsGroup?: boolean
  forOperators?: boolean
}

// prettier-ignore
export const SECTIONS: readonly Section[] = [
  { path: '', title: 'Overview', icon: 'overview', Screen: Overview },
  { path: 'sandboxes', title: 'Sandboxes', icon: 'box', Screen: Sandboxes, New: NewSandbox, One: SandboxScreen },
  { path: 'approvals', title: 'Approvals', icon: 'approval', Screen: Approvals },
  { path: 'audit', title: 'Audit', icon: 'audit', Screen: Audit },
  { path: 'secrets', title: 'Secrets', icon: 'key', Screen: Secrets, beginsGroup: true },
  { path: 'templates', title: 'Templates', icon: 'layers', Screen: Templates, New: NewBuild, One: BuildScreen },
  { path: 'snapshots', title: 'Snapshots', icon: 'camera', Screen: Snapshots },
  { path: 'volumes', title: 'Volumes', icon: 'disk', Screen: Volumes },
  { path: 'pools', title: 'Pools', icon: 'bolt', Screen: Pools },
  { path: 'admin', title: 'Administration', icon: 'people', Screen: Administration, beginsGroup: true },
  { path: 'hosts', title: 'Hosts', icon: 'server', Screen: Hosts, forOperators: true },
]

export function Screen() {
  const [path = '', id] = useRoute().segments
  const section = SECTIONS.find((each) => each.path === path)

  if (section?.New && id === 'new') return <section.New />
  if (section?.One && id) return <section.One id={id} />
  if (section) return <section.Screen />
  return (
    <Page title="Not found">
      <Empty icon="search" title="The console has no such page">
        Go to the <a href={href([])}>overview</a>.
      </Empty>
    </Page>
  )
}
