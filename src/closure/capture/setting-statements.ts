import { readFileSync } from 'node:fs';
import type { AnyNode, CallExpression } from 'acorn';
import type { Variable } from 'eslint-scope';
import { type Import, importIn, packageIn, type Resolve, specifierLoadedBy } from './imports.ts';
import { type Script, textOf } from './scripts.ts';
import { fileNameFor, mapStack } from './stack.ts';
import { declarationsOf, programOf } from './surroundings.ts';
import { childrenOf, runsLater } from './syntax.ts';

// Finds the statements of a script that give settings to a package: those that assign through an import of it, call
// through one and drop the result, or import a part of it for its effect alone.

export interface Setting {
  readonly script: Script;
  readonly offset: number;
  readonly end: number;
  /** The package that is called, and any that is handed to it, as a plug-in is handed what it extends. */
  readonly packages: readonly string[];
  /** Present where the statement goes through one of the program's own modules, which may pass a package on. */
  readonly through?: Import;
  /** What is called or assigned, spelled alike in any script. */
  readonly target: string;
  /** What it is given, spelled alike in any script. Absent if that depends on a variable. */
  readonly given: string | undefined;
  /** Present if the statement is an import. */
  readonly specifier?: string;
}

export interface Statements {
  readonly settings: Setting[];
  /** Where it imports or requires a module. */
  readonly loads: { readonly script: Script; readonly offset: number; readonly specifier: string }[];
}

/** How packages name the functions that change them. Inside a function, no other call is taken for a setting. */
const SETTING_NAME =
  /^(?:set|use$|extend|config|register|add[A-Z]|define|update[A-Z]|change[A-Z]|enable|disable|init|install|mixin|plugin|locale|override)/;

/** Those that are settings even where their result is kept, if all that they are given is an object literal. */
const SURE_SETTING_NAME = /^(?:set|config|setDefault\w*)$/;

/** The calls that may follow a setting in a chain. */
const isChained = (name: string): boolean => SETTING_NAME.test(name) || /^(?:then|catch|finally)$/.test(name);

const found = new WeakMap<Script, Statements>();

export function statementsIn(script: Script): Statements {
  if (!found.has(script)) found.set(script, new Search(script).statements);
  return found.get(script)!;
}

class Search {
  readonly statements: Statements = { settings: [], loads: [] };
  readonly #script: Script;
  readonly #resolve: Resolve;
  readonly #added = new Set<AnyNode>();

  constructor(script: Script) {
    this.#script = script;
    const variables = new Map<unknown, Variable | undefined>();
    for (const { references } of declarationsOf(script)?.scopes ?? []) {
      for (const { identifier, resolved } of references) variables.set(identifier, resolved ?? undefined);
    }
    this.#resolve = (identifier) => variables.get(identifier);
    const program = programOf(script);
    const visit = (node: AnyNode, inFunction: boolean): void => {
      this.#look(node, inFunction);
      for (const child of childrenOf(node)) visit(child, inFunction || runsLater(child, node));
    };
    if (program) visit(program, false);
  }

  #look(node: AnyNode, inFunction: boolean): void {
    const script = this.#script;
    const isDeclared = 'source' in node && node.type !== 'ImportExpression' && node.source;
    const specifier = isDeclared ? String((node.source as { value: unknown }).value) : specifierLoadedBy(node);
    if (specifier !== undefined) this.statements.loads.push({ script, offset: node.start, specifier });
    if (node.type === 'ImportDeclaration' && node.specifiers.length === 0) this.#addImport(node, specifier!);
    // The whole body of an arrow function is a statement in all but name.
    const isBody = node.type === 'ArrowFunctionExpression' && node.expression && !looksLikeResult(node.body);
    if (node.type === 'ExpressionStatement') this.#effect(node.expression, inFunction);
    else if (isBody) this.#effect(node.body, true);
    else if (node.type === 'VariableDeclarator' && this.#isUnusedImport(node)) this.#effect(node.init!, inFunction);
    else if (node.type === 'CallExpression' && this.#isSureSetting(node)) this.#effect(node, inFunction);
  }

  #isSureSetting({ callee, arguments: args }: CallExpression): boolean {
    const imported = args.length === 1 && args[0]!.type === 'ObjectExpression' && importIn(callee, this.#resolve);
    return !!imported && !!packageIn(imported.specifier) && SURE_SETTING_NAME.test(imported.path.at(-1) ?? '');
  }

  /** Vite turns `import 'x'` into a constant that nothing reads. */
  #isUnusedImport({ id }: AnyNode & { type: 'VariableDeclarator' }): boolean {
    return (
      id.type === 'Identifier' && id.name.startsWith('__vite_ssr_import_') && this.#resolve(id)?.references.length === 1
    );
  }

  #effect(node: AnyNode, inFunction: boolean, isAwaited = false): void {
    if (node.type === 'AwaitExpression') return this.#effect(node.argument, inFunction, true);
    if (node.type === 'ChainExpression') return this.#effect(node.expression, inFunction, isAwaited);
    if (node.type === 'SequenceExpression') return node.expressions.forEach((part) => this.#effect(part, inFunction));
    if (node.type === 'LogicalExpression') return this.#effect(node.right, inFunction);
    if (node.type === 'ConditionalExpression') {
      return [node.consequent, node.alternate].forEach((part) => this.#effect(part, inFunction));
    }
    const specifier = specifierLoadedBy(node);
    if (specifier !== undefined) return this.#addImport(node, specifier);
    if (node.type === 'AssignmentExpression' && node.left.type === 'MemberExpression') {
      this.#add(node, importIn(node.left, this.#resolve), [node.right]);
    } else if (node.type === 'CallExpression' && isObjectAssign(node)) {
      this.#add(node, importIn(node.arguments[0]!, this.#resolve), node.arguments.slice(1));
    } else if (node.type === 'CallExpression') {
      const callee = importIn(node.callee, this.#resolve);
      if (callee && this.#isSettingCall(node, callee, inFunction || isAwaited || !packageIn(callee.specifier)))
        this.#add(node, callee, node.arguments);
      // Settings are often chained, as in `library.use(a).use(b)`.
      else if (!callee && node.callee.type === 'MemberExpression' && isChained(nameOf(node.callee.property))) {
        this.#effect(node.callee.object, true);
      }
    }
  }

  #isSettingCall({ arguments: args }: CallExpression, { path }: Import, mustBeNamedSo: boolean): boolean {
    const name = path.at(-1) ?? '';
    // As in `library.set(row, 'id', 1)` or `library.each(rows, print)`.
    const worksOnData = args.length > 1 && this.#spell(args[0]!) === undefined && !/^register|Locale$/.test(name);
    if (worksOnData) return false;
    return SETTING_NAME.test(name) || (!mustBeNamedSo && !args.some((arg) => 'params' in arg));
  }

  #add(node: AnyNode, target: Import | undefined, args: readonly AnyNode[]): void {
    if (!target || this.#added.has(node)) return;
    this.#added.add(node);
    const called = packageIn(target.specifier);
    const handed = args.slice(0, 1).flatMap((arg) => packageIn(importIn(arg, this.#resolve)?.specifier ?? '') ?? []);
    const spelled = args.map((arg) => this.#spell(arg));
    const given = spelled.includes(undefined) ? undefined : spelled.join();
    const { start: offset, end } = node;
    const [packages, through] = called ? [[called, ...handed], undefined] : [[], target];
    this.statements.settings.push({
      script: this.#script,
      offset,
      end,
      packages,
      through,
      target: spellImport(target),
      given,
    });
  }

  #addImport({ start: offset, end }: AnyNode, specifier: string): void {
    const name = packageIn(specifier);
    const target = spellImport({ specifier, path: [] });
    if (!name || target === name) return;
    const asWritten = specifier.replace(/^.*[\\/]node_modules[\\/]/, '');
    this.statements.settings.push({
      script: this.#script,
      offset,
      end,
      packages: [name],
      target,
      given: '',
      specifier: asWritten,
    });
  }

  /** An argument's text, with imports by their specifiers. Gives nothing if it names a variable of unknown value. */
  #spell(node: AnyNode): string | undefined {
    const imported = importIn(node, this.#resolve);
    if (imported) return packageIn(imported.specifier) && spellImport(imported);
    if (node.type === 'Literal') return String(node.value);
    if ('params' in node) return 'function';
    if (node.type === 'ThisExpression') return undefined;
    const variable = node.type === 'Identifier' ? this.#resolve(node) : undefined;
    if (variable) {
      const constant = constantIn(variable);
      return constant && this.#spell(constant);
    }
    const parts = childrenOf(node).map((child) => this.#spell(child));
    return parts.includes(undefined) ? undefined : `${nameOf(node)}(${parts.join()})`;
  }
}

const nameOf = (node: AnyNode): string => (node.type === 'Identifier' ? node.name : '');

const isObjectAssign = ({ callee, arguments: args }: CallExpression): boolean =>
  callee.type === 'MemberExpression' &&
  nameOf(callee.object) === 'Object' &&
  nameOf(callee.property) === 'assign' &&
  args.length > 1;

/** As in `() => addDays(new Date(), 1)`, `() => schemas.set(schemas.string())` or `() => library.locale()`. */
function looksLikeResult(body: AnyNode): boolean {
  if (body.type !== 'CallExpression') return false;
  const callee = body.callee.type === 'SequenceExpression' ? body.callee.expressions.at(-1)! : body.callee;
  const name = nameOf(callee.type === 'MemberExpression' ? callee.property : callee);
  const [first, ...others] = body.arguments;
  if (!first) return name === 'locale';
  const isComputed = first.type === 'NewExpression' || first.type === 'CallExpression';
  return isComputed && (name === 'set' || (others.length > 0 && /^(?:set|add)/.test(name)));
}

/** The literal or the function that a variable always holds. */
function constantIn({ defs, references }: Variable): AnyNode | undefined {
  if (defs.length !== 1 || references.some((mention) => mention.isWrite() && !mention.init)) return undefined;
  const { type } = defs[0]!;
  const node = defs[0]!.node as AnyNode;
  if (type === 'FunctionName') return node;
  const value = node.type === 'VariableDeclarator' && node.id.type === 'Identifier' ? node.init : undefined;
  return value && (value.type === 'Literal' || 'params' in value) ? value : undefined;
}

function spellImport({ specifier, path }: Import): string {
  const file = specifier
    .replace(packageIn(specifier) ? /^.*[\\/]node_modules[\\/]/ : /^.*\//, '')
    .replace(/\.[cm]?[jt]s$/, '');
  return [file, ...path.filter((key) => key !== 'default')].join('.');
}

/** Where the statement is in the user's source, and its first line there. */
export function quote({ script, offset, end }: Setting): { place: string; text: string } {
  const before = textOf(script).slice(0, offset).split('\n');
  const column = before.at(-1)!.length + (before.length === 1 ? script.startColumn : 0);
  const mapped = mapStack(`${fileNameFor(script, [])}:${before.length + script.startLine}:${column + 1}`);
  const [, name, line] = /^(.*):(\d+):\d+$/.exec(mapped)!;
  const file = name!.startsWith('file:') ? script.file! : name!;
  const compiled = textOf(script).slice(offset, end).split('\n')[0]!;
  const text = script.sourceMapUrl ? (lineOfFile(file, Number(line)) ?? compiled) : compiled;
  return { place: `${file}:${line}`, text: text.trim().slice(0, 160) };
}

function lineOfFile(file: string, line: number): string | undefined {
  try {
    return readFileSync(file, 'utf8').split('\n')[line - 1];
  } catch {
    // Sources are often left out of what is deployed.
    return undefined;
  }
}
