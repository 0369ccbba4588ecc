import { compileFunction } from 'node:vm';
import { privateHook } from '../serializer/privates.ts';
import { isSandboxed } from './realm.ts';
import { LruCache } from './lru-cache.ts';
import type { Code } from '../serializer/format.ts';

/** The names that rewritten code uses, spelled so that no program has them already. */
export const Name = {
  this: 'þhis',
  privates: 'þown',
  import: 'þmport',
  meta: 'þmeta',
  base: 'þbase',
  keys: 'þkeys',
  hook: 'þhook',
} as const;

/** Starts every script compiled here, which tells it from the user's own scripts. */
export const REBUILT = '/*rebuilt*/';

export type Bind = (values: unknown[]) => void;

/** Makes the function with its variables unset, since their values may refer back to it. */
export type Factory = (base: unknown, keys: unknown) => [object, Bind];

type Position = { filename: string; lineOffset: number; columnOffset: number };
type Compiled = (hook: unknown) => unknown;

const factories = new LruCache<Factory>(4096);

export function compile({ text, method, strict, names, file, line, column }: Code): Factory {
  const declare = names.length > 0 ? `var ${names.join()};` : '';
  const bind = `þ=>{${names.map((name, i) => `${name}=þ[${i}]`).join(';')}}`;
  // The binder comes first, or V8 would name an anonymous function after the first variable assigned behind it.
  const prelude = `${declare}var þbind=${bind};`;
  const head = `${REBUILT}${strict ? '"use strict";' : ''}return(${Name.base},${Name.keys})=>{${prelude}return[`;
  const open = head + (method ? '{' : '');
  const body = `${open}${text}\n${method ? '}' : ''},þbind]}`;
  return factories.get(`${file}:${line}:${column}:${body}`, () => {
    const position = { filename: file, lineOffset: line, columnOffset: column - open.length };
    const compiled = isSandboxed
      ? compileInSandbox(body, open.length, position)
      : compileFunction(body, [Name.hook], position);
    const factory = (compiled as Compiled)(privateHook) as Factory;
    return method ? (base, keys) => takeMethod(factory(base, keys), base) : factory;
  });
}

/**
 * `compileFunction` compiles for Node's own context, whose globals and prototypes are not those of the program. `eval`
 * stays in this one, but takes no position, so blank lines and spaces put the text, from `start` on, where it was.
 */
function compileInSandbox(body: string, start: number, { filename, lineOffset, columnOffset }: Position): Compiled {
  const padding = '\n'.repeat(lineOffset) + ' '.repeat(Math.max(0, columnOffset + (lineOffset > 0 ? start : 0)));
  const text = `${REBUILT}(function(${Name.hook}){${body.slice(0, start)}${padding}${body.slice(start)}})`;
  return globalThis.eval(`${text}\n//# sourceURL=${filename.replace(/\s/g, encodeURIComponent)}`) as Compiled;
}

function takeMethod([home, bind]: ReturnType<Factory>, base: unknown): ReturnType<Factory> {
  const { value, get, set } = Object.getOwnPropertyDescriptor(home, Reflect.ownKeys(home)[0]!)!;
  if (base !== undefined) Object.setPrototypeOf(home, base as object | null);
  return [value ?? get ?? set, bind];
}
