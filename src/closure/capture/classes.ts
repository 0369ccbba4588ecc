import type { AnyNode, Class, MethodDefinition, PropertyDefinition } from 'acorn';
import { Name } from '../compile.ts';

export interface Edit {
  readonly start: number;
  readonly end: number;
  readonly text: string;
}

/** Replaces a range, keeping its line breaks and, where there is room, its width. */
export function blank(range: { start: number; end: number }, text: string, source: string, shift: number): Edit {
  const [start, end] = [range.start - shift, range.end - shift];
  const spaces = source.slice(start, end).replace(/[^\n\r]/g, ' ');
  return { start, end, text: text + spaces.replace(new RegExp(`^ {0,${text.length}}`), '') };
}

/** A computed key: that of the method with this text, or the value of this variable. */
export type ComputedKey = { readonly method: string; readonly static: boolean } | { readonly variable: string };

/**
 * How to define a class again without running any of its code: its base, its computed keys and its static fields are
 * taken from the class as it is now.
 */
export interface ClassPlan {
  readonly edits: readonly Edit[];
  /** The nodes that the edits remove. */
  readonly skipped: ReadonlySet<AnyNode>;
  readonly extends: boolean;
  readonly keys: readonly ComputedKey[];
  readonly hasPrivateMembers: boolean;
  /** Where V8 takes the class to start: at its constructor's parameters, if it has one. */
  readonly anchor: number;
  readonly problem: string | undefined;
}

type Member = MethodDefinition | PropertyDefinition;

/** The field that stops a constructor once all others exist. */
export const STOP_FIELD = '#þ';

export function planClass({ superClass, body }: Class, source: string, shift: number): ClassPlan {
  const edits: Edit[] = [];
  const skipped = new Set<AnyNode>();
  const keys: ComputedKey[] = [];
  let problem;
  const textOf = ({ start, end }: AnyNode): string => source.slice(start - shift, end - shift);
  const insert = (at: number, text: string): unknown => edits.push({ start: at - shift, end: at - shift, text });
  const replace = (node: AnyNode, text: string): void => {
    skipped.add(node);
    edits.push(blank(node, text, source, shift));
  };

  if (superClass) replace(superClass, ` ${Name.base}`);
  for (const member of body.body) {
    const isPrivate = 'key' in member && member.key.type === 'PrivateIdentifier';
    if (member.type === 'StaticBlock') {
      if (!textOf(member).includes(Name.hook)) replace(member, ';');
    } else if (member.type === 'PropertyDefinition' && member.static) {
      if (!isPrivate) replace(member, ';');
      else if (member.value) replace(member.value, '0');
    } else if (member.computed && member.key.type !== 'Literal') {
      if (member.type === 'MethodDefinition') {
        keys.push({ method: textOf(member).replace(/^static\s*/, ''), static: member.static });
      } else if (member.key.type === 'Identifier') {
        keys.push({ variable: member.key.name });
      } else if (/^Symbol\.\w+$/.test(textOf(member.key))) {
        continue;
      } else {
        problem = `a field with the computed name [${textOf(member.key)}]`;
      }
      replace(member.key, `${Name.keys}[${keys.length - 1}]`);
    }
  }

  const members = body.body.filter((member): member is Member => member.type !== 'StaticBlock');
  const constructor = members.find((member) => 'kind' in member && member.kind === 'constructor') as MethodDefinition;
  const privates = members.filter(({ key }) => key.type === 'PrivateIdentifier');
  const hasPrivateMembers = privates.some((member) => !member.static);
  // A class that was rebuilt once has these lines already.
  if (privates.length > 0 && !source.includes(Name.hook)) {
    if (hasPrivateMembers) {
      for (const { type, static: isStatic, value } of members) {
        if (type !== 'PropertyDefinition' || isStatic || !value || /Function|^Literal/.test(value.type)) continue;
        insert(value.start, `${Name.hook}.on?void 0:`);
      }
      if (superClass && constructor) insert(constructor.value.body.start + 1, `if(${Name.hook}.on)super();`);
    }
    const access = (isStatic: boolean): string =>
      privates
        .filter((member) => member.static === isStatic)
        .map(({ key }) => textOf(key))
        .map((name) => `"${name}":[o=>o.${name},(o,v)=>o.${name}=v]`)
        .join();
    const stop = hasPrivateMembers ? `${STOP_FIELD}=${Name.hook}.stop(this);` : '';
    insert(body.end - 1, `;${stop}static{${Name.hook}.expose(this,{${access(false)}},{${access(true)}})}`);
  }
  const anchor = constructor ? constructor.value.start - shift : 0;
  return { edits, skipped, extends: !!superClass, keys, hasPrivateMembers, anchor, problem };
}
