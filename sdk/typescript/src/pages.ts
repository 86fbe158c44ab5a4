/** Lists that fetch their own pages. */

export interface Page<T> {
  items: T[]
  /** Absent on the last page. A page may be short, or even empty, and not be the last. */
  next?: string
}

/** Use `for await` for one item at a time, `all()` for an array, or `page()` to page by hand. */
export class List<T, P extends Page<T> = Page<T>> implements AsyncIterable<T> {
  constructor(readonly page: (cursor?: string) => Promise<P>) {}

  async *[Symbol.asyncIterator](): AsyncGenerator<T, void> {
    let cursor: string | undefined
    do {
      const { items, next } = await this.page(cursor)
      yield* items
      cursor = next
    } while (cursor)
  }

  async all(): Promise<T[]> {
    const items: T[] = []
    for await (const item of this) items.push(item)
    return items
  }
}
