/** The platform of browsers, and of whatever else has only the web's standards. */
import { invalid } from './codes.js'
import type { Platform } from './platform.js'

export const platform: Platform = {
  settings(given) {
    if (given.caCert || given.context) throw invalid('caCert and context work only in Node')
    const url = given.url ?? ('location' in globalThis ? location.origin : undefined)
    if (!url) throw invalid("give the API's address as the option url")
    return { ...given, url }
  },
  fetcher: () => (url, init) => fetch(url, init),
  // Browsers stream a request only over HTTP/2. They keep a large Blob on disk.
  streamBody: async (stream) => ({ body: await new Response(stream).blob() }),
  upgrade: () =>
    Promise.reject(invalid('a TCP connection needs Node; use ports.fetch or ports.url')),
  onInterrupt: () => () => Promise.resolve(),
  disk: () => Promise.reject(invalid('paths on this machine need Node; send a Blob or a stream')),
}
