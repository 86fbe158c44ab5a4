/** The files that differ from the template or a snapshot. Each comparison starts a VM. */
import type { FileChange, FileChanges, FileState } from 'bulkhead-sdk'
import { useEffect, useMemo, useState } from 'preact/hooks'
import { bytes, plural, visible } from '../../text/format'
import { Check, Field, Form, type Values } from '../../ui/form'
import { Card } from '../../ui/page'
import { Empty, Notice } from '../../ui/states'
import { Code, State } from '../../ui/values'
import type { ViewProps } from './view'

function summary({ type, mode, uid, gid, size, target }: FileState): string {
  const parts = [type, `mode ${mode}`, `owner ${uid}:${gid}`]
  if (size !== undefined) parts.push(bytes(size))
  if (target !== undefined) parts.push(`to ${target}`)
  return visible(parts.join(', '))
}

function Change({ change }: { change: FileChange }) {
  const { before, after, differs, patch, noPatch, problem } = change
  return (
    <details>
      <summary>
        <State of={visible(change.change)} /> <Code>{change.path}</Code>{' '}
        {differs && <span class="muted">{visible(differs.join(', '))}</span>}
      </summary>
      {before && <p class="muted">Before: {summary(before)}</p>}
      {after && <p class="muted">After: {summary(after)}</p>}
      {problem && <p>{visible(problem)}</p>}
      {noPatch && <p>No patch: {visible(noPatch.replace('_', ' '))}</p>}
      {patch && <pre>{visible(patch, { keepLines: true })}</pre>}
    </details>
  )
}

function Result({ of }: { of: FileChanges }) {
  return (
    <Card title={plural(of.changes.length, 'change')}>
      {of.damaged && (
        <Notice>Its file system is damaged, so files may be hidden from this list.</Notice>
      )}
      {of.versionAssumed && (
        <Notice>
          Its own version of its template is unknown or has been deleted, so it was compared with
          the present one.
        </Notice>
      )}
      {of.unflushed && (
        <Notice>The guest did not flush its disk, so its latest writes may be missing.</Notice>
      )}
      {of.nextSkip !== undefined && (
        <Notice>There are more changes. Name a path, or skip {of.nextSkip}.</Notice>
      )}
      {of.changes.length === 0 && !of.damaged && <Empty icon="box" title="No file differs" />}
      {of.changes.map((change, index) => (
        <Change key={`${index} ${change.path}`} change={change} />
      ))}
    </Card>
  )
}

export function Changes({ sandbox }: ViewProps) {
  const [result, setResult] = useState<FileChanges>()
  const leaving = useMemo(() => new AbortController(), [])
  useEffect(() => () => leaving.abort(), [leaving])
  const compare = async (values: Values) => {
    setResult(undefined)
    setResult(
      await sandbox.changes({
        snapshot: values.optional('snapshot'),
        path: values.optional('path'),
        skip: values.number('skip'),
        patch: values.has('patch'),
        signal: leaving.signal,
      }),
    )
  }
  return (
    <>
      <Card title="Changed files">
        <p class="muted">
          A separate VM reads the disk, so the sandbox is neither woken nor believed. A whole disk
          can take minutes.
        </p>
        <Form submit="Compare" onSubmit={compare}>
          <Field label="Snapshot" name="snapshot" hint="A name or an id. Empty for the template." />
          <Field label="Path" name="path" placeholder="/" />
          <Field label="Changes to skip" name="skip" type="number" min={0} />
          <Check name="patch" initial>
            Show changed text
          </Check>
        </Form>
      </Card>
      {result && <Result of={result} />}
    </>
  )
}
