/** What takes the project's storage. */
import type { StorageUse as Use } from 'bulkhead-sdk'
import { useViewer } from '../../app/context'
import { useLoad } from '../../data/load'
import { bytes, capitalised, visible } from '../../text/format'
import { Card } from '../../ui/page'
import { Empty, When } from '../../ui/states'
import { Table } from '../../ui/table'
import { Facts, Meter, SandboxLink } from '../../ui/values'

type Stored = Use['objects'][number]

function nameOf({ kind, id, name }: Stored) {
  return kind === 'sandbox' && id ? <SandboxLink id={id} name={name} /> : visible(name ?? id ?? '')
}

export function StorageUse() {
  const { client } = useViewer()
  return (
    <When of={useLoad((signal) => client.storage({ signal }), [])}>
      {(use) => (
        <>
          <Card title={`The project ${use.project}`}>
            <Meter label="Stored" used={use.bytes} limit={use.limitBytes} show={bytes} />
            <Facts
              of={{
                'Left on this host': bytes(use.leftBytes),
                'Kept for suspends': bytes(use.setAsideBytes),
              }}
            />
          </Card>
          <Table<Stored>
            label="The largest objects"
            of={{ data: use.objects }}
            keyOf={({ kind, id, name }) => `${kind} ${id ?? name ?? ''}`}
            empty={
              <Empty icon="disk" title="Nothing is stored yet">
                Sandboxes, snapshots, volumes and templates are listed here by size.
              </Empty>
            }
            columns={[
              { title: 'Name', cell: nameOf },
              { title: 'Kind', width: 7, cell: ({ kind }) => capitalised(kind) },
              { title: 'Owner', extra: true, cell: ({ owner }) => owner },
              { title: 'Size', width: 7, cell: (each) => bytes(each.bytes) },
            ]}
          />
        </>
      )}
    </When>
  )
}
