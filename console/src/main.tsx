/** Bulkhead's console. */
import { render } from 'preact'
import { App } from './app/app'
import { applyTheme } from './app/theme'
import './styles/base.css'
import './styles/controls.css'
import './styles/layout.css'
import './styles/screens.css'
import '@xterm/xterm/css/xterm.css'

applyTheme()
render(<App />, document.getElementById('root') ?? document.body)
