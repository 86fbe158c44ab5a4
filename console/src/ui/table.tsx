/** A table that has in the page only the rows that are in view. All rows have one height. */
import type { ComponentChildren } from 'preact'
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks'
import type { Paged } from '../data/paged'
import { Loading, When } from './states'

/** As the style sheet has it. */
const ROW_PIXELS = 44
/** Beyond each edge of the window, so that the Tab key always finds a next row. */
const SPARE_ROWS = 12

export interface Column<T> {
  title: string
  /** Shown in place of the title. */
  head?: ComponentChildren
  cell: (row: T) => ComponentChildren
  /** In rem. Columns without one share the rest. */
  width?: number
  /** A narrow window leaves it out. */
  extra?: boolean
  actions?: boolean
}

interface TableProps<T> {
  label: string
  of: Paged<T>
  columns: (Column<T> | false)[]
  keyOf: (row: T) => string | number
  empty: ComponentChildren
}

function useRowsInView(count: number) {
  const body = useRef<HTMLTableSectionElement>(null)
  const [first, setFirst] = useState(0)
  const [, setHeight] = useState(innerHeight)
  useLayoutEffect(() => {
    const measure = () => {
      const above = -(body.current?.getBoundingClientRect().top ?? 0) / ROW_PIXELS
      setFirst(Math.max(0, Math.min(Math.floor(above), count) - SPARE_ROWS))
      setHeight(innerHeight)
    }
    const stop = new AbortController()
    for (const type of ['scroll', 'resize'])
      addEventListener(type, measure, { passive: true, signal: stop.signal })
    measure()
    return () => stop.abort()
  }, [count])
  const end = Math.min(count, first + Math.ceil(innerHeight / ROW_PIXELS) + 2 * SPARE_ROWS)
  return { body, first, end }
}

function Gap({ rows }: { rows: number }) {
  return rows > 0 ? <tr aria-hidden="true" style={{ height: `${rows * ROW_PIXELS}px` }} /> : null
}

function classOf<T>({ extra, actions }: Column<T>): string {
  return `${extra ? 'extra' : ''} ${actions ? 'actions' : ''}`
}

function Rows<T>({ label, of, rows, keyOf, empty, ...rest }: TableProps<T> & { rows: T[] }) {
  const { body, first, end } = useRowsInView(rows.length)
  const columns = rest.columns.filter((each) => each !== false)
  const isNearEnd = end + SPARE_ROWS >= rows.length
  useEffect(() => {
    if (isNearEnd) of.more?.()
  }, [isNearEnd, of.more, rows])

  if (rows.length === 0) return of.more ? <Loading /> : <>{empty}</>
  return (
    <div class="table">
      <table aria-label={label} aria-rowcount={of.more ? -1 : rows.length + 1}>
        <thead>
          <tr aria-rowindex={1}>
            {columns.map((column) => (
              <th
                key={column.title}
                class={classOf(column)}
                style={column.width ? { width: `${column.width}rem` } : undefined}
              >
                {column.head ?? <span class={column.actions ? 'unseen' : ''}>{column.title}</span>}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          <Gap rows={first} />
          {rows.slice(first, end).map((row, index) => (
            <tr key={keyOf(row)} aria-rowindex={first + index + 2}>
              {columns.map((column) => (
                <td key={column.title} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
          <Gap rows={rows.length - end} />
        </tbody>
      </table>
      {of.more && <Loading />}
    </div>
  )
}

export function Table<T>(props: TableProps<T>) {
  return <When of={props.of}>{(rows) => <Rows {...props} rows={rows} />}</When>
}

export function actions<T>(width: number, cell: Column<T>['cell']): Column<T> {
  return { title: 'Actions', actions: true, width, cell }
}
