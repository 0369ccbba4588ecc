import { type PartSource, readPart } from './bulk.ts';
import { ClosureReader, type Program } from './closure-reader.ts';
import { compile } from './compile.ts';
import { describer, knownTypes, loadDescriber } from './describer.ts';
import { loadModule, prepareRequires } from './modules.ts';
import type { Instantiate, Versions } from './serialized-closure.ts';
import { hasExposedPrivates } from '../serializer/privates.ts';
import { isSandboxed } from './realm.ts';
import { LruCache } from './lru-cache.ts';
import { fromBytes, type Message, type Tokens, type TypeDescription } from '../serializer/format.ts';

const NO_PARTS: PartSource = (id) => {
  throw new Error(`Cannot read the data: it is damaged, and refers to a part ${id}.`);
};

const prototypes = new LruCache<Promise<object>>(1024);

/** One description gives one class in a process, whichever closure or batch brings it. */
export function loadType(description: TypeDescription): Promise<object> {
  const { buffer, byteOffset, byteLength } = description.bytes;
  const key = Buffer.from(buffer, byteOffset, byteLength).toString('latin1');
  return prototypes.get(key, async () => {
    try {
      const prototype = new ClosureReader(await loadProgram(description.bytes, loadType)).read() as object;
      // A prototype with no id is a package's, and whether its instances hide state takes a closer look.
      if (description.id !== undefined || typeof prototype === 'function') {
        knownTypes.set(prototype, { description, hidden: hasExposedPrivates(prototype) });
      }
      return prototype;
    } catch (error) {
      prototypes.delete(key);
      throw error;
    }
  });
}

/** Imports the modules, builds the classes and compiles the functions that a message names. */
export async function loadProgram(
  bytes: Uint8Array,
  typeFor: (description: TypeDescription) => object | Promise<object>,
  part = NO_PARTS,
): Promise<Program> {
  const message = fromBytes<Message>(bytes);
  const runs = message.pieces.map((piece) =>
    Array.isArray(piece) ? piece : typeof piece === 'string' ? readPart(part, piece) : fromBytes<Tokens>(piece),
  );
  if (message.makesTypes && !describer) await loadDescriber();
  const modules = [];
  for (const name of message.modules ?? []) modules.push({ id: name.id, ...(await loadModule(name)) });
  await prepareRequires(message.functions ?? []);
  const types = [];
  for (const description of message.types ?? []) types.push(await typeFor(description));
  const factories = new Map([...new Set(message.functions)].map((code) => [code, compile(code)]));
  const functions = (message.functions ?? []).map((code) => ({ factory: factories.get(code)!, cells: code.cells }));
  // V8 deserialises into Node's own context, and arrays cut from the token stream would belong there too.
  return { tokens: isSandboxed ? Array.from(join(runs)) : join(runs), part, modules, types, functions };
}

/** `flat` is many times slower than `concat`, which takes only so many arguments. */
function join(runs: Tokens[]): Tokens {
  let tokens = runs[0]!;
  for (let i = 1; i < runs.length; i += 10_000) tokens = tokens.concat(...runs.slice(i, i + 10_000));
  return tokens;
}

/** Imports what a closure refers to and compiles its code. `part` gives the bytes of one of its parts. */
export async function prepare(bytes: Uint8Array, part: PartSource, versions?: Versions): Promise<Instantiate> {
  const program = await loadProgram(bytes, loadType, part);
  return (revive, common) => new ClosureReader(program, revive, versions && common && { versions, common }).read();
}
