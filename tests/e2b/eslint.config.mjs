// scripts/lint runs this where the packages of package.json are.
import js from '@eslint/js'

const globals = { process: 'readonly', fetch: 'readonly', Buffer: 'readonly', Blob: 'readonly' }
const ofRecipes = { __dirname: 'readonly', console: 'readonly' }

export default [
  js.configs.recommended,
  { languageOptions: { globals } },
  { files: ['*.cjs'], languageOptions: { globals: ofRecipes } },
]
