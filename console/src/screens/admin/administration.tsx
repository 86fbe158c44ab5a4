/** The views of the organisation that the role may have. */
import { useViewer } from '../../app/context'
import { useRoute } from '../../app/router'
import { Page, Tabs } from '../../ui/page'
import { Empty } from '../../ui/states'
import { Keys } from './keys'
import { Projects } from './projects'
import { Sinks } from './sinks'
import { StorageUse } from './storage-use'
import { Users } from './users'

export function Administration() {
  const { me, may } = useViewer()
  const views = [
    { path: 'users', title: 'Users', Content: Users },
    ...(may.manageProject ? [{ path: 'keys', title: 'Keys', Content: Keys }] : []),
    { path: 'projects', title: 'Projects and quotas', Content: Projects },
    { path: 'storage', title: 'Storage', Content: StorageUse },
    { path: 'sinks', title: 'Sinks', Content: Sinks },
  ]
  const present = useRoute().segments[1] ?? 'users'
  const view = views.find(({ path }) => path === present)
  return (
    <Page title="Administration" lead={`The organisation ${me.organisation}.`}>
      <Tabs
        base={['admin']}
        tabs={views.map(({ path, title }) => [path, title])}
        present={present}
      />
      {view ? <view.Content /> : <Empty icon="lock" title="Your role has no such view" />}
    </Page>
  )
}
