/** Connects xterm.js to a login shell. */
import { FitAddon } from '@xterm/addon-fit'
import { Terminal } from '@xterm/xterm'
import type { Process, Sandbox } from 'bulkhead-sdk'

const LOGIN = 'command -v bash >/dev/null && exec bash -l; exec sh -l'
/** A guest can make the terminal answer its queries faster than the answers can be sent. */
const UNSENT_MAX = 2 ** 20

/**
 * xterm.js writes <style> elements and its spans' style attributes, which the page's policy forbids.
 * These give it the same through the CSS object model. Nothing else makes elements this way.
 */
const createElement = document.createElement.bind(document)

function createStyle(): HTMLElement {
  const [element, sheet] = [createElement('template'), new CSSStyleSheet()]
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, sheet]
  element.remove = () => {
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((each) => each !== sheet)
  }
  return Object.defineProperty(element, 'textContent', {
    set: (css: string) => sheet.replaceSync(css),
  })
}

function createSpan(): HTMLElement {
  const element = createElement('span')
  const setAttribute = element.setAttribute.bind(element)
  element.setAttribute = (name, value) =>
    name === 'style' ? (element.style.cssText = value) : setAttribute(name, value)
  return element
}

Object.assign(document, {
  createElement: (name: string) =>
    name === 'style' ? createStyle() : name === 'span' ? createSpan() : createElement(name),
})

/** Sends what is typed in order, one request at a time. */
function typeInto(shell: Promise<Process>, onFailure: (error: unknown) => void) {
  let [unsent, sending] = ['', false]
  const send = async () => {
    sending = true
    for (const process = await shell; unsent;) {
      const text = unsent
      unsent = ''
      await process.write(text)
    }
    sending = false
  }
  return (text: string) => {
    if (unsent.length < UNSENT_MAX) unsent += text
    if (!sending) send().catch(onFailure)
  }
}

/** Returns the shell's status. The terminal stays on the page until the signal is aborted. */
export async function runShell(
  sandbox: Sandbox,
  element: HTMLElement,
  signal: AbortSignal,
): Promise<number> {
  signal.throwIfAborted()
  const terminal = new Terminal({
    fontFamily: getComputedStyle(element).fontFamily,
    fontSize: 13,
    scrollback: 5000,
    theme: { background: '#0d1418', foreground: '#dce6ea' },
    // A guest's link could show one address and open another.
    linkHandler: { activate: () => undefined },
  })
  const fit = new FitAddon()
  const observer = new ResizeObserver(() => fit.fit())
  terminal.loadAddon(fit)
  terminal.attachCustomKeyEventHandler(({ key, shiftKey }) => !(key === 'Tab' && shiftKey))
  terminal.open(element)
  fit.fit()
  observer.observe(element)
  terminal.focus()

  const broken = new AbortController()
  const shell = sandbox.commands.start(LOGIN, {
    terminal: { columns: terminal.cols, rows: terminal.rows },
    env: { TERM: 'xterm-256color' },
    // To kill it from here could wake a sandbox that has just been suspended.
    killOnDisconnect: true,
  })
  terminal.onData(typeInto(shell, (error) => broken.abort(error)))
  terminal.onResize(
    ({ cols, rows }) => void shell.then((each) => each.resize(cols, rows)).catch(() => undefined),
  )
  signal.addEventListener('abort', () => {
    observer.disconnect()
    terminal.dispose()
  })

  for await (const event of (await shell).output({
    signal: AbortSignal.any([signal, broken.signal]),
  })) {
    if (event.type === 'exit') return event.exitCode
    if ('bytes' in event) await new Promise<void>((resolve) => terminal.write(event.bytes, resolve))
  }
  throw new Error('the output has ended before the shell did')
}
