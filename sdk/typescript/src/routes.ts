/** The types of each route, such as "GET /sandboxes/{id}", as the OpenAPI document gives them. */
import type { Camel, Input } from './names.js'
import type { components, paths } from './schema.js'

type Method = 'get' | 'put' | 'post' | 'patch' | 'delete'

type Short<Path extends string> = Path extends `/api/v1${infer Rest}` ? Rest : Path

type Operations = {
  [
    Each in {
      [Path in keyof paths]: {
        [Verb in Method]: paths[Path][Verb] extends { responses: object }
          ? { route: `${Uppercase<Verb>} ${Short<Path>}`; operation: paths[Path][Verb] }
          : never
      }[Method]
    }[keyof paths] as Each['route']
  ]: Each['operation']
}

type JsonOf<T> = T extends { content: { 'application/json': infer Json } } ? Json : never

type Variables<Template> = Template extends `${string}{${infer Name}}${infer Rest}`
  ? Name | Variables<Rest>
  : never

export type Route = keyof Operations

export type PathOf<R extends Route> = [Variables<R>] extends [never]
  ? { path?: never }
  : { path: Record<Variables<R>, string | number> }

export type QueryOf<R extends Route> = Operations[R] extends { parameters: { query?: infer Query } }
  ? Input<NonNullable<Query>>
  : never

export type BodyOf<R extends Route> = Operations[R] extends { requestBody?: infer Body }
  ? Input<JsonOf<Body>>
  : never

export type AnswerOf<R extends Route> = Operations[R] extends { responses: infer Responses }
  ? Camel<JsonOf<Responses[keyof Responses & (200 | 201 | 202)]>>
  : never

export type Schemas = components['schemas']
