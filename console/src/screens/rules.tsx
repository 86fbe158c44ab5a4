/** The fields of a policy, for each form that has one. */
import type { Policy } from 'bulkhead-sdk'
import { Check, Field, type Values } from '../ui/form'

export const LISTS = ['allow', 'ask', 'deny', 'profiles'] as const

export type Lists = Required<Pick<Policy, (typeof LISTS)[number] | 'internet'>>

export function rulesOf(values: Values): Lists {
  return {
    allow: values.lines('allow'),
    ask: values.lines('ask'),
    deny: values.lines('deny'),
    profiles: values.words('profiles'),
    internet: values.has('internet'),
  }
}

export function RuleFields({ policy = {}, rows = 3 }: { policy?: Policy; rows?: number }) {
  const field = (name: 'allow' | 'ask' | 'deny') => ({
    name,
    rows,
    initial: policy[name]?.join('\n'),
  })
  return (
    <>
      <div class="fields">
        <Field
          label="Allow"
          {...field('allow')}
          hint={
            <>
              One rule a line, such as <code>example.com</code>
            </>
          }
        />
        <Field
          label="Ask first"
          {...field('ask')}
          hint={
            <>
              Waits for an approval. <code>*</code> is all the rest.
            </>
          }
        />
        <Field
          label="Deny"
          {...field('deny')}
          hint={
            <>
              Such as <code>DELETE https://example.com/*</code>
            </>
          }
        />
      </div>
      <Field
        label="Profiles"
        name="profiles"
        initial={policy.profiles?.join(', ')}
        hint="Named sets of rules, with commas between them."
      />
      <Check name="internet" initial={policy.internet}>
        Allow every public host that no rule denies
      </Check>
    </>
  )
}
