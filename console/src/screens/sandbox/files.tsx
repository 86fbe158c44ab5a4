/** A sandbox's files. One is only ever downloaded, and never shown. */
import type { Entry, Files as GuestFiles, GuestPath } from 'bulkhead-sdk'
import { useRef, useState } from 'preact/hooks'
import { href, useRoute } from '../../app/router'
import { checkDownloadSize, saveStream } from '../../data/downloads'
import { asError, useLoad } from '../../data/load'
import { bytes, plural, visible } from '../../text/format'
import { Button } from '../../ui/button'
import { confirm } from '../../ui/dialog'
import { Icon } from '../../ui/icons'
import { Empty } from '../../ui/states'
import { actions, Table } from '../../ui/table'
import { toast, toastProblem } from '../../ui/toast'
import { Ago } from '../../ui/values'
import { WhileRunning } from './awake'
import type { ViewProps } from './view'

const isDirectory = ({ type, targetType }: Entry) => (targetType ?? type) === 'directory'

async function read(files: GuestFiles, place: GuestPath, signal: AbortSignal) {
  const [here, entries] = await Promise.all([
    files.stat(place, { signal }),
    files.list(place, { signal }),
  ])
  entries.sort(
    (a, b) => Number(isDirectory(b)) - Number(isDirectory(a)) || a.name.localeCompare(b.name),
  )
  return { here, entries }
}

async function download(files: GuestFiles, entry: Entry): Promise<void> {
  if (isDirectory(entry)) return saveStream(`${entry.name}.tar`, await files.readArchive(entry))
  checkDownloadSize(entry.size)
  return saveStream(entry.name, await files.stream(entry))
}

function inside({ path, pathEncoded }: Entry, name: string): GuestPath {
  return {
    path: `${path}/${name}`,
    pathEncoded: pathEncoded && `${pathEncoded}/${encodeURIComponent(name)}`,
  }
}

function Browser({ sandbox }: ViewProps) {
  const { files } = sandbox
  const { path = '.', bytes: pathEncoded } = useRoute().query
  const [version, setVersion] = useState(0)
  const [isSending, setSending] = useState(false)
  const listing = useLoad(
    (signal) => read(files, { path, pathEncoded }, signal),
    [sandbox.id, path, pathEncoded, version],
  )
  const picker = useRef<HTMLInputElement>(null)
  const { here, entries } = listing.data ?? {}
  const reload = () => setVersion((last) => last + 1)
  const linkTo = (place: Pick<Entry, 'path' | 'pathEncoded'>) =>
    href(['sandboxes', sandbox.id, 'files'], { path: place.path, bytes: place.pathEncoded })

  const upload = (chosen: File[]) => {
    if (!here || chosen.length === 0) return
    const send = async () => {
      setSending(true)
      try {
        for (const file of chosen) await files.write(inside(here, file.name), file)
        toast(`Uploaded ${plural(chosen.length, 'file')}`)
      } finally {
        setSending(false)
        reload()
      }
    }
    const taken = chosen
      .map(({ name }) => name)
      .filter((name) => entries?.some((each) => each.name === name))
    if (taken.length === 0) send().catch((error: unknown) => toastProblem(asError(error)))
    else
      confirm('Replace what is there?', {
        submit: 'Replace',
        consequence: `This overwrites ${visible(taken.join(', '))}.`,
        action: send,
      })
  }
  const remove = (entry: Entry) =>
    confirm(`Delete ${entry.name}?`, {
      submit: 'Delete',
      consequence:
        entry.type === 'directory'
          ? 'All that is in it is lost too.'
          : 'It cannot be brought back.',
      action: () => files.remove(entry, { recursive: true }).finally(reload),
    })
  const name = (entry: Entry) => (
    <span class="file" title={visible(entry.name)}>
      <Icon name={isDirectory(entry) ? 'folder' : 'file'} />
      {isDirectory(entry) ? <a href={linkTo(entry)}>{visible(entry.name)}</a> : visible(entry.name)}
      {entry.target && <span class="muted"> → {visible(entry.target)}</span>}
    </span>
  )
  const offer = (entry: Entry) => (
    <>
      {(entry.targetType ?? entry.type) !== 'other' && (
        <Button
          icon="download"
          label={`Download ${visible(entry.name)}`}
          onClick={() => download(files, entry)}
        />
      )}
      <Button icon="trash" label={`Delete ${visible(entry.name)}`} onClick={() => remove(entry)} />
    </>
  )
  const parts = (here?.path ?? path).split('/').filter((part) => part && part !== '.')
  const encoded = here?.pathEncoded?.split('/').filter(Boolean)
  const upTo = (list: string[], count: number) => `/${list.slice(0, count).join('/')}`

  return (
    <>
      <div class="row apart">
        <nav class="path" aria-label="Path">
          {['/', ...parts].map((part, count) => (
            <a
              key={count}
              href={linkTo({
                path: upTo(parts, count),
                pathEncoded: encoded && upTo(encoded, count),
              })}
            >
              {visible(part)}
            </a>
          ))}
        </nav>
        <div class="row">
          <Button icon="refresh" label="Read again" onClick={reload} />
          <Button
            icon="upload"
            disabled={!here || isSending}
            onClick={() => picker.current?.click()}
          >
            {isSending ? 'Uploading…' : 'Upload'}
          </Button>
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ currentTarget }) => {
              upload([...(currentTarget.files ?? [])])
              currentTarget.value = ''
            }}
          />
        </div>
      </div>
      <Table<Entry>
        label="Files"
        of={{ data: entries, error: listing.error }}
        keyOf={(entry) => entry.pathEncoded ?? entry.path}
        empty={
          <Empty icon="folder" title="This directory is empty">
            Upload a file to put it here.
          </Empty>
        }
        columns={[
          { title: 'Name', cell: name },
          { title: 'Size', width: 6, cell: (entry) => entry.type === 'file' && bytes(entry.size) },
          { title: 'Owner', width: 7, extra: true, cell: ({ owner }) => visible(owner) },
          { title: 'Mode', width: 5, extra: true, cell: ({ mode }) => <code>{mode}</code> },
          {
            title: 'Changed',
            width: 9.5,
            extra: true,
            cell: ({ modifiedAt }) => <Ago time={modifiedAt} />,
          },
          actions(5.75, offer),
        ]}
      />
    </>
  )
}

export function Files(props: ViewProps) {
  return (
    <WhileRunning sandbox={props.sandbox}>
      <Browser {...props} />
    </WhileRunning>
  )
}
