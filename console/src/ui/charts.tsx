/** Charts of one series over time. */
import type { Tone } from '../text/records'

export interface Point {
  /** Its time, as it is shown. */
  label: string
  value: number
}

interface ChartProps {
  /** What a screen reader says in its place. */
  summary: string
  points: Point[]
  tone: Tone
  show: (value: number) => string
  /** The top of the scale. With it the chart is a line, which has room for `slots` points. */
  most?: number
  slots?: number
}

const HEIGHT = 100

/** The next even number with one leading digit, so that the middle of the scale is whole. */
function roundUp(value: number): number {
  const unit = Math.max(2, 10 ** Math.floor(Math.log10(Math.max(value, 1))))
  return Math.max(unit, Math.ceil(value / unit) * unit)
}

export function Chart({ summary, points, tone, show, most, slots = points.length }: ChartProps) {
  const top = most ?? roundUp(Math.max(0, ...points.map(({ value }) => value)))
  const y = (value: number) => HEIGHT * (1 - Math.min(value / (top || 1), 1))
  const x = (index: number) => (slots * index) / (slots - 1)
  // A first point alone would draw nothing.
  const drawn = points.length === 1 ? [...points, ...points] : points
  const line = drawn.map(({ value }, index) => `${x(index)},${y(value)}`).join(' ')
  return (
    <div class={`chart ${tone}`} role="img" aria-label={summary}>
      <div class="scale">
        {[top, top / 2, 0].map((value, index) => (
          <span key={index}>{show(value)}</span>
        ))}
      </div>
      <svg viewBox={`0 0 ${slots} ${HEIGHT}`} preserveAspectRatio="none">
        <path class="grid" d={[0, HEIGHT / 2, HEIGHT].map((at) => `M0 ${at}H${slots}`).join('')} />
        {most === undefined ? (
          points.map(({ label, value }, index) => (
            <rect key={index} x={index + 0.15} width={0.7} y={y(value)} height={HEIGHT - y(value)}>
              <title>{`${label}: ${show(value)}`}</title>
            </rect>
          ))
        ) : (
          <>
            <polygon points={`0,${HEIGHT} ${line} ${x(Math.max(drawn.length - 1, 0))},${HEIGHT}`} />
            <polyline points={line} />
          </>
        )}
      </svg>
      <div class="times">
        <span>{points[0]?.label}</span>
        <span>{points.length === slots && points.at(-1)?.label}</span>
      </div>
    </div>
  )
}
