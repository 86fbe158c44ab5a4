/** The form that starts a build, and one build with its live log. */
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import { useViewer } from '../app/context'
import { href, navigate } from '../app/router'
import { changed } from '../data/changes'
import { save } from '../data/downloads'
import { type Loaded, paced, useLive } from '../data/load'
import { keepFollowing } from '../data/streams'
import { number, visible } from '../text/format'
import { Button } from '../ui/button'
import { confirm } from '../ui/dialog'
import { Field, Form, type Values } from '../ui/form'
import { Card, Page } from '../ui/page'
import { Empty, Problem, When } from '../ui/states'
import { Ago, State } from '../ui/values'
import { RuleFields, rulesOf } from './rules'

const LINES_SHOWN = 2000

export function NewBuild() {
  const { client } = useViewer()
  const [source, setSource] = useState('dockerfile')
  const start = async (values: Values) => {
    const from =
      source === 'image'
        ? { image: values.text('image') }
        : { dockerfile: values.text('dockerfile') }
    const { id } = await client.builds.start(values.text('name'), {
      ...from,
      policy: rulesOf(values),
    })
    navigate(href(['templates', id]))
  }
  const sources = [
    ['dockerfile', 'A Dockerfile'],
    ['image', 'An image in a registry'],
  ] as const
  return (
    <Page title="Build a template" parent="templates">
      <Form
        submit="Start the build"
        onSubmit={start}
        onCancel={() => navigate(href(['templates']))}
      >
        <Card title="Source">
          <div class="fields">
            <Field label="Name" name="name" required hint="NAME, or NAME:TAG." />
            <Field label="Build from" name="source" options={sources} onChoose={setSource} />
          </div>
          <div hidden={source !== 'image'}>
            <Field label="Image" name="image" required={source === 'image'} />
          </div>
          <div hidden={source === 'image'}>
            <Field
              label="Dockerfile"
              name="dockerfile"
              rows={10}
              required={source !== 'image'}
              initial={'FROM base\n'}
              hint={
                <>
                  To copy files in, use <code>bulkhead template build</code>.
                </>
              }
            />
          </div>
        </Card>
        <Card title="Network during the build">
          <RuleFields />
        </Card>
      </Form>
    </Page>
  )
}

/** Each connection brings the log from its start. */
function useLog(id: string): Loaded<string[]> {
  const { client } = useViewer()
  const [log, setLog] = useState<Loaded<string[]>>({})
  useEffect(() => {
    let lines: string[] = []
    const show = paced(() => setLog({ data: lines }))
    return keepFollowing(client, {
      read: async (direct, signal) => {
        lines = []
        for await (const { text } of direct.builds.logs(id, { signal })) {
          if (lines.push(text) === 1) changed()
          show()
        }
        show()
        changed()
      },
      onRefusal: (error) => setLog({ error }),
    })
  }, [id])
  return log
}

function Log({ id }: { id: string }) {
  const log = useLog(id)
  const box = useRef<HTMLPreElement>(null)
  const follows = useRef(true)
  useLayoutEffect(() => {
    if (box.current && follows.current) box.current.scrollTop = box.current.scrollHeight
  })
  return (
    <When of={log}>
      {(lines) => (
        <>
          <pre
            ref={box}
            class="log"
            role="log"
            aria-label="The build's log"
            tabIndex={0}
            onScroll={({ currentTarget: { scrollTop, clientHeight, scrollHeight } }) => {
              follows.current = scrollTop + clientHeight >= scrollHeight - 20
            }}
          >
            {visible(lines.slice(-LINES_SHOWN).join('\n'), { keepLines: true })}
          </pre>
          <div class="row">
            <Button
              icon="download"
              onClick={() =>
                save(`build-${id}.log`, [visible(lines.join('\n'), { keepLines: true }), '\n'])
              }
            >
              Download the log
            </Button>
            {lines.length > LINES_SHOWN && (
              <span class="muted">
                These are the last {number(LINES_SHOWN)} of {number(lines.length)} lines.
              </span>
            )}
          </div>
        </>
      )}
    </When>
  )
}

export function BuildScreen({ id }: { id: string }) {
  const { client, may } = useViewer()
  const { data: build, error } = useLive((signal) => client.builds.get(id, { signal }), [id])
  const cancel = () =>
    confirm('Cancel this build?', {
      submit: 'Cancel the build',
      consequence: 'The template stays as it was.',
      action: () => client.builds.cancel(id),
    })
  return (
    <Page
      title={build ? `Build of ${build.template}` : 'Build'}
      parent="templates"
      badges={build && <State of={build.state} />}
      lead={
        build && (
          <>
            Begun <Ago time={build.createdAt} />.
          </>
        )
      }
      actions={may.use && build && !build.endedAt && <Button onClick={cancel}>Cancel…</Button>}
    >
      <Problem error={error ?? (build?.reason ? new Error(build.reason) : undefined)} />
      {build &&
        (may.use ? (
          <Log id={id} />
        ) : (
          <Empty icon="lock" title="An auditor cannot read a build's log" />
        ))}
    </Page>
  )
}
