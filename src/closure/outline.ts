// What can be known of a function without running it. `capture/outline.ts` makes an `Outline`, from which
// `capture/fields-read.ts` and `capture/condition.ts` work out what the function does with a record.

/** A value that a function compares with. */
export type Constant = string | number | bigint | boolean | null | undefined | Date;

/** A function's text, and what each of the variables that it captured is known to hold. */
export interface Outline {
  readonly source: string;
  /** A variable that may change, or that holds anything else, has neither a `constant` nor an `outline`. */
  readonly captured: ReadonlyMap<string, { readonly constant?: Constant; readonly outline?: Outline }>;
  /** Whether any function that travels with it assigns to a captured variable, so that a call may depend on earlier ones. */
  readonly isStateful: boolean;
}

export type ComparisonOperator = '<' | '<=' | '>' | '>=' | '==' | '!=' | '===' | '!==';

/** A test of one field of a record. Without `against`, it asks whether the field is truthy. */
export interface FieldTest {
  readonly kind: 'field';
  readonly field: string;
  /** Whether the field is passed to `Number` first. */
  readonly asNumber: boolean;
  readonly against?: { readonly operator: ComparisonOperator; readonly constant: Constant };
}

/** What a filter asks of a record, in JavaScript's order of evaluation. An `opaque` part may do anything at all. */
export type Condition =
  | FieldTest
  | { readonly kind: '&&' | '||'; readonly left: Condition; readonly right: Condition }
  | { readonly kind: '!'; readonly operand: Condition }
  | { readonly kind: 'opaque' };

export function leavesOf(condition: Condition): Condition[] {
  if ('left' in condition) return [...leavesOf(condition.left), ...leavesOf(condition.right)];
  return condition.kind === '!' ? leavesOf(condition.operand) : [condition];
}
