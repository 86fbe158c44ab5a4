/** Saves a sandbox's signed history. */
import { useViewer } from '../../app/context'
import { saveStream } from '../../data/downloads'
import { Button } from '../../ui/button'

export function ExportEvidence({ id }: { id: string }) {
  const { client } = useViewer()
  const download = async () =>
    saveStream(`${id}.evidence.jsonl`, await client.records.exportEvidence(id))
  return (
    <Button icon="download" onClick={download}>
      Export evidence
    </Button>
  )
}
