/** The fields of a policy, for each form that has one. */
import type { Policy } from 'bulkhead-sdk'
import { Check, Field, type Values } from '../ui/form'

export const LISTS = ['allow', 'ask', 'deny', 'profiles', 'tripwires', 'narrow'] as const

export type Lists = Required<Pick<Policy, (typeof LISTS)[number] | 'internet'>> &
  Pick<Policy, 'budgetBytes'>

const MIB = 2 ** 20

export function budgetOf(values: Values): number | undefined {
  const mib = values.number('budget')
  if (mib !== undefined && !(mib > 0)) throw new Error('the budget must be a number of MiB above 0')
  return mib && Math.ceil(mib * MIB)
}

export function TripwireFields({ of }: { of: Pick<Policy, 'tripwires' | 'budgetBytes'> }) {
  return (
    <div class="fields">
      <Field
        label="Tripwires"
        name="tripwires"
        rows={2}
        initial={of.tripwires?.join('\n')}
        hint="Rules for what quarantines the sandbox."
      />
      <Field
        label="Budget (MiB)"
        name="budget"
        initial={of.budgetBytes ? String(of.budgetBytes / MIB) : undefined}
        hint="It is quarantined before it sends more."
      />
    </div>
  )
}

export function rulesOf(values: Values): Lists {
  return {
    allow: values.lines('allow'),
    ask: values.lines('ask'),
    deny: values.lines('deny'),
    profiles: values.words('profiles'),
    tripwires: values.lines('tripwires'),
    budgetBytes: budgetOf(values),
    narrow: values.lines('narrow'),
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
      <Field
        label="Narrowing"
        name="narrow"
        rows={2}
        initial={policy.narrow?.join('\n')}
        hint="PROFILE=RULE: after a match, only what the profile allows too."
      />
      <TripwireFields of={policy} />
      <Check name="internet" initial={policy.internet}>
        Allow every public host that no rule denies
      </Check>
    </>
  )
}
