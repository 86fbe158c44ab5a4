/** Does the work for each item, a few at a time, and keeps their order. */
export async function mapFew<T, R>(items: readonly T[], work: (item: T) => Promise<R>) {
  const [results, queue] = [[] as R[], items.entries()]
  const worker = async () => {
    for (const [index, item] of queue) results[index] = await work(item)
  }
  await Promise.all([worker(), worker(), worker()])
  return results
}
