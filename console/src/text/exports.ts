/** Records as the lines of a file. */
import { type FoundRecord, toApiJson } from 'bulkhead-sdk'
import { visible } from './format'
import { actorOf, countOf, describe } from './records'

/**
 * A spreadsheet runs a cell that begins like a formula, even in quotes, unless a ' comes first. In
 * many countries it begins a cell at each semicolon too.
 */
function cell(value: string): string {
  const safe = visible(value).replace(/(^|;)(?=[\s"]*[=+\-@＝＋－＠])/g, "$1'")
  return `"${safe.replaceAll('"', '""')}"`
}

function csvLine(cells: string[]): string {
  return `${cells.map(cell).join(',')}\r\n`
}

const COLUMNS = ['time', 'kind', 'event', 'sandbox', 'owner', 'actor', 'subject', 'remark', 'count']

export const FORMATS = {
  csv: {
    title: 'CSV, for a spreadsheet',
    // Without the mark, Excel does not read it as UTF-8.
    head: `\ufeff${csvLine(COLUMNS)}`,
    line: (found: FoundRecord) => {
      const { time, sandbox = '', owner = '' } = found.record
      const { label, subject, remark } = describe(found)
      const [actor, count] = [actorOf(found), String(countOf(found))]
      return csvLine([time, found.kind, label, sandbox, owner, actor, subject, remark, count])
    },
  },
  jsonl: {
    title: 'JSON lines, with every field',
    head: '',
    line: ({ kind, record }: FoundRecord) => `${toApiJson({ kind, record })}\n`,
  },
}
