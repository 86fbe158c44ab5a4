/** A shell in the sandbox. The terminal's code is loaded only here. */
import type { Sandbox } from 'bulkhead-sdk'
import { useEffect, useRef, useState } from 'preact/hooks'
import { asError } from '../../data/load'
import { Button } from '../../ui/button'
import { Problem } from '../../ui/states'
import { WhileRunning } from './awake'
import type { ViewProps } from './view'

/** Each holds one of the six connections that a browser has to a host, for all its tabs. */
const TERMINALS_MAX = 3

async function withSeat<T>(work: () => Promise<T>, seat = 0): Promise<T> {
  if (seat === TERMINALS_MAX)
    throw new Error(`a browser can have ${TERMINALS_MAX} terminals open; close one in another tab`)
  return await navigator.locks.request(
    `bulkhead.terminal.${seat}`,
    { ifAvailable: true },
    (lock) => (lock ? work() : withSeat(work, seat + 1)),
  )
}

function Shell({ sandbox }: { sandbox: Sandbox }) {
  const host = useRef<HTMLDivElement>(null)
  const [round, setRound] = useState(0)
  const [end, setEnd] = useState<{ status?: number; error?: Error }>()
  useEffect(() => {
    const [element, stop] = [host.current, new AbortController()]
    if (!element) return undefined
    setEnd(undefined)
    void import('./terminal')
      .then(({ runShell }) => withSeat(() => runShell(sandbox, element, stop.signal)))
      .then(
        (status) => ({ status }),
        (error: unknown) => ({ error: asError(error) }),
      )
      .then((result) => stop.signal.aborted || setEnd(result))
    return () => stop.abort()
  }, [sandbox.id, round])
  return (
    <>
      <Problem error={end?.error} />
      <div class="row apart">
        <p class="muted" role="status">
          {end
            ? `The shell has ended${end.status === undefined ? '' : ` with status ${end.status}`}.`
            : 'The shell ends when you leave this view. Shift+Tab moves the focus out.'}
        </p>
        {end && <Button onClick={() => setRound(round + 1)}>New shell</Button>}
      </div>
      <div class="shell-frame">
        <div ref={host} />
      </div>
    </>
  )
}

export function TerminalView({ sandbox }: ViewProps) {
  return (
    <WhileRunning sandbox={sandbox}>
      <Shell sandbox={sandbox} />
    </WhileRunning>
  )
}
