/** CPU, memory and disk, as the guest reports them while this view is open. */
import type { Sandbox, Usage } from 'bulkhead-sdk'
import { useRef } from 'preact/hooks'
import { usePolled } from '../../data/load'
import { bytes, clock } from '../../text/format'
import { Chart } from '../../ui/charts'
import { Card } from '../../ui/page'
import { When } from '../../ui/states'
import { WhileRunning } from './awake'
import type { ViewProps } from './view'

const SAMPLE_MS = 2000
const SAMPLES = 60

type Sample = Usage & { label: string; busy: number }

/** The first sample has the share since the guest's start. */
function sample(usage: Usage, last?: Usage): Sample {
  const busy = usage.cpuBusyMs - (last?.cpuBusyMs ?? 0)
  const all = busy + usage.cpuIdleMs - (last?.cpuIdleMs ?? 0)
  return {
    ...usage,
    label: clock(new Date().toISOString()),
    busy: all > 0 ? Math.max(0, (100 * busy) / all) : 0,
  }
}

interface GaugeProps {
  title: string
  samples: Sample[]
  read: (sample: Sample) => [used: number, most: number]
  show: (value: number) => string
}

function Gauge({ title, samples, read, show }: GaugeProps) {
  const [used = 0, most = 0] = samples.map(read).at(-1) ?? []
  const points = samples.map((each) => ({ label: each.label, value: read(each)[0] }))
  return (
    <Card title={title} aside={<strong>{show(used)}</strong>}>
      <Chart
        summary={`${title}: ${show(used)} of ${show(most)}`}
        points={points}
        most={most}
        slots={SAMPLES}
        tone="info"
        show={show}
      />
    </Card>
  )
}

function Gauges({ sandbox }: { sandbox: Sandbox }) {
  const kept = useRef<Sample[]>([])
  const measure = async (signal: AbortSignal) => {
    const next = sample(await sandbox.usage({ signal }), kept.current.at(-1))
    return (kept.current = [...kept.current, next].slice(-SAMPLES))
  }
  return (
    <When of={usePolled(measure, [sandbox.id], SAMPLE_MS)}>
      {(samples) => (
        <>
          <p class="muted">
            As the guest reports it, every two seconds since you opened this view.
          </p>
          <div class="columns">
            <Gauge
              title="CPU"
              samples={samples}
              read={({ busy }) => [busy, 100]}
              show={(value) => `${Math.round(value)}%`}
            />
            <Gauge
              title="Memory"
              samples={samples}
              read={(each) => [each.memoryUsedBytes, each.memoryTotalBytes]}
              show={bytes}
            />
            <Gauge
              title="Disk"
              samples={samples}
              read={(each) => [each.diskUsedBytes, each.diskTotalBytes]}
              show={bytes}
            />
          </div>
        </>
      )}
    </When>
  )
}

export function UsageCharts({ sandbox }: ViewProps) {
  return (
    <WhileRunning sandbox={sandbox}>
      <Gauges sandbox={sandbox} />
    </WhileRunning>
  )
}
