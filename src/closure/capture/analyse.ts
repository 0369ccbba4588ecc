import type { AnyNode, Class, ClassBody, Function as FunctionNode, Program, Property } from 'acorn';
import { Name } from '../compile.ts';
import { LruCache } from '../lru-cache.ts';
import { blank, type ClassPlan, type Edit, planClass } from './classes.ts';
import { Locals } from './locals.ts';
import { childrenOf, parseLoosely, rebindsThis, scopesOf } from './syntax.ts';
import { memberName, noUse, publicName, type Use, UseFinder } from './uses.ts';

/** How a function uses one of the names that it does not declare. */
export interface VariableUse extends Use {
  /** The edits that turn each mention into one of a shared cell. */
  readonly toCell: Edit[];
}

/** All that can be told from a function's text. Positions count from the start of that text. */
export interface Analysis {
  readonly form: 'function' | 'arrow' | 'method' | 'class';
  /** Whether it is async or a generator. */
  readonly resumable: boolean;
  readonly free: ReadonlyMap<string, VariableUse>;
  /** What a method or a `function` does with the object on which it is called. */
  readonly receiver: Use;
  /** What it does with each of its arguments. */
  readonly parameters: readonly Use[];
  readonly edits: readonly Edit[];
  readonly classPlan: ClassPlan | undefined;
  /** Where V8 takes the function to start. */
  readonly anchor: number;
  /** Its own name, if it is a `function` that mentions it. */
  readonly self: { readonly name: string; readonly erase: Edit } | undefined;
  /** Every name that follows a dot. */
  readonly properties: ReadonlySet<string>;
  readonly usesThis: boolean;
  readonly usesSuper: boolean;
  /** Whether it names a private member of a class around it. */
  readonly usesPrivate: boolean;
  /** The edits that give those members their public names. Absent if it names any on another object than `this`. */
  readonly toPublic: readonly Edit[] | undefined;
  /** Whether it may make objects with prototypes of its own. */
  readonly makesTypes: boolean;
  /** Something in it that cannot work elsewhere. */
  readonly problem: string | undefined;
  warned?: true;
}

const analyses = new LruCache<Analysis>(4096);

export const analyse = (source: string): Analysis => analyses.get(source, () => new Analyser(source).finish());

const OPEN = 'function þ(){return(';

export function parseFunction(source: string): { program: Program; root: AnyNode; key?: Property; shift: number } {
  const returned = (program: Program): AnyNode =>
    ((program.body[0] as FunctionNode).body as unknown as { body: [{ argument: AnyNode }] }).body[0].argument;
  try {
    const program = parseLoosely(`${OPEN}${source}\n)}`);
    return { program, root: returned(program), shift: OPEN.length };
  } catch {
    const program = parseLoosely(`${OPEN}{${source.replace(/^((?:async\b|get\b|set\b|\*|\s)*)#/, '$1_')}\n})}`);
    const key = childrenOf(returned(program))[0] as Property;
    return { program, root: key.value, key, shift: OPEN.length + 1 };
  }
}

class Analyser {
  readonly #source: string;
  readonly #parsed: ReturnType<typeof parseFunction>;
  readonly #free = new Map<string, VariableUse>();
  /** The nodes whose values are captured, and those that are the function's own `this`. */
  readonly #mentions: [Use, AnyNode][] = [];
  readonly #receiver = noUse();
  readonly #edits: Edit[] = [];
  readonly #parents = new Map<AnyNode, AnyNode>();
  readonly #properties = new Set<string>();
  readonly #facts = { usesThis: false, usesSuper: false, usesPrivate: false, makesTypes: false };
  #toPublic: Edit[] | undefined = [];
  #skipped: ReadonlySet<AnyNode> = new Set();
  #problem: string | undefined;

  constructor(source: string) {
    this.#source = source;
    this.#parsed = parseFunction(source);
  }

  finish(): Analysis {
    const { program, root, key, shift } = this.#parsed;
    const isClass = root.type === 'ClassExpression';
    const classPlan = isClass ? planClass(root as Class, this.#source, shift) : undefined;
    this.#skipped = classPlan?.skipped ?? this.#skipped;
    this.#edits.push(...(classPlan?.edits ?? []));
    if (key?.computed) this.#replace(key.key, '0');
    if (key && /^(?:async\b|get\b|set\b|\*|\s)*#/.test(this.#source)) this.#replace(key.key, '_');
    this.#walk(root, 0, new Set());

    const manager = scopesOf(program);
    const outer = manager.acquire(program.body[0] as never)!;
    if (outer.set.get('arguments')!.references.length > 0) this.#problem = 'the `arguments` of the function around it';
    for (const reference of outer.through) {
      const node = reference.identifier as unknown as AnyNode & { name: string };
      if (!this.#parents.has(node) || [Name.hook, Name.base, Name.keys].includes(node.name as never)) continue;
      if (node.name === 'eval') this.#problem = '`eval`, which hides the variables that it needs';
      this.#mention(node.name, node).assigned ||= reference.isWrite();
    }
    const finder = new UseFinder(this.#parents, new Locals(root, this.#parents, manager));
    for (const [use, node] of this.#mentions) finder.follow(use, node);

    const fn = root as FunctionNode;
    const own = fn.id && !isClass ? manager.getDeclaredVariables(root as never)[0] : undefined;
    const arrow = root.type === 'ArrowFunctionExpression';
    const nameEnd = (key?.key.end ?? fn.id?.end ?? shift) - shift;
    return {
      form: isClass ? 'class' : key ? 'method' : arrow ? 'arrow' : 'function',
      resumable: fn.async || fn.generator,
      free: this.#free,
      receiver: this.#receiver,
      parameters: isClass ? [] : fn.params.map((parameter) => finder.useOf(parameter)),
      edits: this.#edits,
      toPublic: this.#toPublic,
      classPlan,
      anchor: classPlan?.anchor ?? (arrow ? 0 : this.#source.indexOf('(', nameEnd)),
      self: own?.references.length ? { name: own.name, erase: blank(fn.id!, '', this.#source, shift) } : undefined,
      properties: this.#properties,
      ...this.#facts,
      problem: this.#problem ?? classPlan?.problem,
    };
  }

  #replace(node: { start: number; end: number }, text: string): void {
    this.#edits.push(blank(node, text, this.#source, this.#parsed.shift));
  }

  #mention(name: string, node: AnyNode): Use {
    if (!this.#free.has(name)) this.#free.set(name, { ...noUse(), toCell: [] });
    const use = this.#free.get(name)!;
    this.#mentions.push([use, node]);
    const parent = this.#parents.get(node)!;
    const holder = parent.type === 'AssignmentPattern' && parent.left === node ? this.#parents.get(parent)! : parent;
    const end = node.end - this.#parsed.shift;
    const text = holder.type === 'Property' && holder.shorthand ? `:${name}.v` : '.v';
    if (!use.toCell.some((edit) => edit.start === end)) use.toCell.push({ start: end, end, text });
    return use;
  }

  /** `depth` counts the functions and fields around the node that have a `this` of their own. */
  #walk(node: AnyNode, depth: number, privates: ReadonlySet<string>): void {
    const { root } = this.#parsed;
    const parent = this.#parents.get(node);
    switch (node.type) {
      case 'ThisExpression':
        if (depth > 0) this.#facts.usesThis = true;
        else this.#outerThis(node, parent!, privates);
        if (depth === 1 && root.type === 'FunctionExpression') this.#mentions.push([this.#receiver, node]);
        break;
      case 'Super':
        if (depth === 0) this.#problem = '`super` in an arrow function';
        this.#facts.usesSuper ||= depth === 1 && root.type !== 'ClassExpression';
        break;
      case 'PrivateIdentifier': {
        const ofThis = parent?.type === 'MemberExpression' && parent.object.type === 'ThisExpression';
        if (privates.has(node.name) || (ofThis && depth === 0)) break;
        this.#facts.usesPrivate = true;
        if (!ofThis || depth > 1 || root.type !== 'FunctionExpression') this.#toPublic = undefined;
        this.#toPublic?.push(blank(node, publicName(node.name), this.#source, this.#parsed.shift));
        break;
      }
      case 'MetaProperty':
        if (node.meta.name === 'import') {
          this.#replace(node, Name.meta);
          this.#mention(Name.meta, node);
        } else if (depth === 0) {
          this.#problem = '`new.target` in an arrow function';
        }
        return;
      case 'ImportExpression':
        this.#replace({ start: node.start, end: node.start + 'import'.length }, Name.import);
        this.#mention(Name.import, node);
        break;
      case 'MemberExpression':
        this.#properties.add(memberName(node) ?? '');
        break;
      case 'Identifier':
        this.#facts.makesTypes ||= /^(?:create|setPrototypeOf|__proto__|getBuiltinModule)$/.test(node.name);
        break;
      case 'ClassBody':
        privates = new Set([...privates, ...privateNames(node)]);
        this.#facts.makesTypes ||= parent !== root;
        break;
    }
    if (node.type === 'ThisExpression' && depth > (root.type === 'ArrowFunctionExpression' ? 0 : 1)) {
      this.#facts.makesTypes = true;
    }
    for (const child of childrenOf(node)) {
      if (this.#skipped.has(child)) continue;
      this.#parents.set(child, node);
      this.#walk(child, depth + (rebindsThis(node, child) ? 1 : 0), privates);
    }
  }

  /** The `this` of an arrow function is captured like a variable. */
  #outerThis(node: AnyNode, parent: AnyNode, privates: ReadonlySet<string>): void {
    const property = parent.type === 'MemberExpression' ? parent.property : undefined;
    const isPrivate = property?.type === 'PrivateIdentifier' && !privates.has(property.name);
    this.#replace(node, isPrivate ? Name.privates : Name.this);
    if (isPrivate) this.#replace(property, publicName(property.name));
    this.#mention(isPrivate ? Name.privates : Name.this, node);
  }
}

function privateNames({ body }: ClassBody): string[] {
  return body.flatMap((member) => ('key' in member && member.key.type === 'PrivateIdentifier' ? member.key.name : []));
}
