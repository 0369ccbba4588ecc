import { compile } from './compile.ts';
import { describer, knownTypes, loadDescriber } from './describer.ts';
import { originalOf } from './identity.ts';
import { loadModule, prepareRequires } from './modules.ts';
import type { Instantiate, Versions } from './serialized-closure.ts';
import { hasExposedPrivates } from './privates.ts';
import { type Program, Reader } from './reader.ts';
import { isSandboxed } from './realm.ts';
import { Recent } from './recent.ts';
import { fromBytes, type Message, type Tape, type TypeDescription } from './tape.ts';
import { heapBytesToLoad, heapBytesToRead } from './tape-size.ts';

type PartSource = (id: string) => Uint8Array;

const NO_PARTS: PartSource = (id) => {
  throw new Error(`Cannot read the data: it is damaged, and refers to a part ${id}.`);
};

const prototypes = new Recent<Promise<object>>(1024);

/** One description gives one class in a process, whichever closure or batch brings it. */
function loadType(description: TypeDescription): Promise<object> {
  const { buffer, byteOffset, byteLength } = description.bytes;
  const key = Buffer.from(buffer, byteOffset, byteLength).toString('latin1');
  return prototypes.get(key, async () => {
    try {
      const prototype = new Reader(await load(description.bytes, NO_PARTS, loadType)).read() as object;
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

async function load(
  bytes: Uint8Array,
  part: PartSource,
  typeFor: (description: TypeDescription) => object | Promise<object>,
): Promise<Program> {
  const message = fromBytes<Message>(bytes);
  const runs = message.pieces.map((piece) =>
    Array.isArray(piece) ? piece : fromBytes<Tape>(typeof piece === 'string' ? part(piece) : piece),
  );
  if (message.makesTypes && !describer) await loadDescriber();
  const modules = [];
  for (const name of message.modules ?? []) modules.push({ id: name.id, ...(await loadModule(name)) });
  await prepareRequires(message.functions ?? []);
  const types = [];
  for (const description of message.types ?? []) types.push(await typeFor(description));
  const factories = new Map([...new Set(message.functions)].map((code) => [code, compile(code)]));
  const functions = (message.functions ?? []).map((code) => ({ factory: factories.get(code)!, cells: code.cells }));
  // V8 deserialises into Node's own context, and arrays cut from the tape would belong there too.
  return { tape: isSandboxed ? Array.from(join(runs)) : join(runs), modules, types, functions };
}

/** `flat` is many times slower than `concat`, which takes only so many arguments. */
function join(runs: Tape[]): Tape {
  let tape = runs[0]!;
  for (let i = 1; i < runs.length; i += 10_000) tape = tape.concat(...runs.slice(i, i + 10_000));
  return tape;
}

/** Imports what a closure refers to and compiles its code. `part` gives the bytes of one of its parts. */
export async function prepare(bytes: Uint8Array, part: PartSource, versions?: Versions): Promise<Instantiate> {
  const program = await load(bytes, part, loadType);
  return (revive, common) => new Reader(program, revive, versions && common && { versions, common }).read();
}

const loadData = (bytes: Uint8Array): Promise<Program> =>
  load(bytes, NO_PARTS, (type) => originalOf(type.id) ?? loadType(type));

/** Reads what `packData` wrote. Where the program's own class is at hand, instances belong to it. */
export async function unpackData(bytes: Uint8Array): Promise<unknown> {
  return new Reader(await loadData(bytes)).read();
}

/** The same, but `spend` hears roughly how much heap each step will take, and may throw to prevent it. */
export async function unpackDataWithin(bytes: Uint8Array, spend: (heapBytes: number) => void): Promise<unknown> {
  spend(heapBytesToLoad(bytes));
  const program = await loadData(bytes);
  spend(heapBytesToRead(program.tape));
  return new Reader(program).read();
}
