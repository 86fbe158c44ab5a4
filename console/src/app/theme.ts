/** Light or dark, if the person wants another than the system's. */
const STORED = 'bulkhead.theme'

export function applyTheme(): void {
  document.documentElement.dataset.theme = localStorage.getItem(STORED) ?? 'system'
}

export function toggleTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light'
  const next = (localStorage.getItem(STORED) ?? system) === 'dark' ? 'light' : 'dark'
  if (next === system) localStorage.removeItem(STORED)
  else localStorage.setItem(STORED, next)
  applyTheme()
}
