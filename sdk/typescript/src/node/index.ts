/** bulkhead-sdk/node: what makes sense only where there is a disk. */
export { createFromProject, type ProjectOptions, type ProjectSandbox } from './project.js'
export { type ProjectFile, readProjectFile } from './project-file.js'
