import { readFileSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { dirname, isAbsolute } from 'node:path';
import { digestOf } from '../serializer/digest.ts';
import { fromBytes, type Message, Op, type Tokens } from '../serializer/format.ts';
import { fileOfImported, isImportedId } from './imported-modules.ts';
import { workingFile } from './modules.ts';
import { findPackage, packageNameIn, parsePackagePath, treeOf } from './packages.ts';
import { createRequire } from './require.ts';
import { type Handle, type SerializedClosure, TRAVEL } from './serialized-closure.ts';

/** One thing that a result depends on: a phrase for it, such as `` `rate` ``, and a hash of what it is now. */
export type Ingredient = readonly [label: string, digest: string];

/** What a module imports by a literal name. Capture has renamed `import(` in a function, and left its `mport`. */
const IMPORTS = /(?:\bfrom|mport|\brequire)\s*\(?\s*(['"`])([^'"`\s]+)\1/g;

/**
 * Works out what closures depend on: their code, the versions of their packages and their captured values. No id, line
 * number or folder is part of that, so another run of the same program comes to the same.
 */
export class ClosureFingerprints {
  readonly #contentsOf: (handle: Handle) => SerializedClosure | undefined;
  readonly #closures = new Map<SerializedClosure, Ingredient[]>();
  readonly #packages = new Map<string, Ingredient>();

  /** `contentsOf` gives the value that a handle stands for, if it stands for one, as a broadcast does. */
  constructor(contentsOf: (handle: Handle) => SerializedClosure | undefined) {
    this.#contentsOf = contentsOf;
  }

  /** Causes come before their effects: a change of code, for one, may also change which values are captured. */
  ingredientsOf(closure: SerializedClosure): Ingredient[] {
    const ingredients = this.#closures.get(closure) ?? this.#read(closure);
    this.#closures.set(closure, ingredients);
    return ingredients;
  }

  digestOf(closure: SerializedClosure): string {
    return digestOf(this.ingredientsOf(closure).map(([, digest]) => digest));
  }

  /** For a package's file, its version and those of all that it needs. For another, its text and what that imports. */
  ofModule(id: string, seen = new Set<string>()): Ingredient[] {
    if (isBuiltin(id)) return [[`the module '${id}'`, id]];
    const file = isImportedId(id) ? fileOfImported(id) : id;
    const path = parsePackagePath(file);
    if (path) {
      const [label, versions] = this.#ofPackage(path.name, path.folder);
      return [[label, digestOf([versions, path.inside])]];
    }
    if (seen.has(file)) return [];
    seen.add(file);
    const bytes = readFileSync(file);
    return [[`the module ${file}`, digestOf(bytes)], ...this.#ofImports(bytes.toString(), file, seen)];
  }

  #read({
    bytes,
    parts,
    handles,
    subject = 'a value',
    variables = [],
  }: Pick<SerializedClosure, 'bytes'> & Partial<SerializedClosure>): Ingredient[] {
    const { pieces, functions = [], modules = [], types = [] } = fromBytes<Message>(bytes);
    const bytesOf = (piece: string | Uint8Array): Uint8Array =>
      typeof piece === 'string' ? parts!.find(({ id }) => id === piece)!.bytes : piece;
    const tokens = pieces.flatMap((piece) => (Array.isArray(piece) ? piece : fromBytes<Tokens>(bytesOf(piece))));
    this.#replaceIds(tokens, handles ?? []);
    const code = functions.map(({ text, method, strict, names, cells }) => [text, method, strict, names, cells]);
    return [
      [`the code of ${subject}`, digestOf(code)],
      ...modules.flatMap(({ id }) => this.ofModule(id)),
      ...[...new Set(functions)].flatMap(({ text, file }) => this.#ofImports(text, file, new Set())),
      ...types.flatMap((type) => this.#read({ bytes: type.bytes, subject: `a class in ${subject}` })),
      ...variables.map(({ name, start, end }): Ingredient => [`\`${name}\``, digestOf(tokens.slice(start, end))]),
      [functions.length > 0 ? `a value in ${subject}` : subject, digestOf(tokens)],
    ];
  }

  /** Handles and classes have ids that differ from run to run. */
  #replaceIds(tokens: Tokens, handles: readonly Handle[]): void {
    const standIns = new Map<unknown, string>();
    for (const handle of handles) {
      const { data } = handle[TRAVEL]();
      const contents = this.#contentsOf(handle);
      const id = typeof data === 'string' ? data : (data as { id?: unknown }).id;
      if (typeof id === 'string') standIns.set(id, contents ? this.digestOf(contents) : `handle ${standIns.size}`);
    }
    for (let at = 0; at < tokens.length; at++) {
      if (tokens[at] === null && tokens[at + 1] === Op.brand) tokens[at + 3] = '';
      else if (typeof tokens[at] === 'string') tokens[at] = standIns.get(tokens[at]) ?? tokens[at];
    }
  }

  #ofImports(text: string, file: string, seen: Set<string>): Ingredient[] {
    const from = isAbsolute(file) ? file : workingFile();
    return [...text.matchAll(IMPORTS)].flatMap(([, , specifier]) => {
      const name = packageNameIn(specifier!);
      const folder = name && findPackage(name, dirname(from));
      const installed = folder ? [this.#ofPackage(name, folder)] : [];
      // A linked package, as in a workspace, may change while its version does not.
      if (folder && parsePackagePath(`${folder}/`)) return installed;
      let found: string;
      try {
        found = createRequire(from).resolve(specifier!);
      } catch {
        // The pattern also matches text in comments and strings, which names nothing.
        return installed;
      }
      return [...installed, ...this.ofModule(found, seen)];
    });
  }

  #ofPackage(name: string, folder: string): Ingredient {
    if (!this.#packages.has(folder)) {
      const versions = [...treeOf(name, folder)].map(([key, { version }]) => `${key} ${version}`).sort();
      this.#packages.set(folder, [`the package '${name}'`, digestOf([name, versions])]);
    }
    return this.#packages.get(folder)!;
  }
}

/** Whether the text of any function in a closure has a word in it. */
export const mentions = ({ bytes }: SerializedClosure, word: string): boolean =>
  fromBytes<Message>(bytes).functions?.some(({ text }) => text.includes(word)) ?? false;
