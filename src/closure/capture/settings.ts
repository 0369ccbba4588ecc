import { basename, dirname } from 'node:path';
import { fileOfImported, importedModules, isImportedId } from '../imported-modules.ts';
import { packageNameOf } from '../modules.ts';
import type { ModuleName } from '../../serializer/format.ts';
import type { Site } from './code.ts';
import { namesFile } from './imports.ts';
import type { Packer } from './packer.ts';
import { dataMembersOf, knownReference, moduleAt } from './references.ts';
import { programScripts } from './program-scripts.ts';
import { offsetOf, packageFolderOf, refreshScripts, type Script, textOf } from './scripts.ts';
import { quote, type Setting, statementsIn } from './setting-statements.ts';

// A package starts afresh on each executor, so what the driver's modules set in it is lost unless `setup` does the same.

const packagesOfRecords = new Set<string>();

/** The modules in `importOnExecutors` count as packages, by their ids. */
const packagesAmong = (files: readonly (string | undefined)[]): string[] =>
  files.flatMap((file = '') => (packageFolderOf(file) || isImportedId(file) ? packageNameOf(file) : []));

/** A function uses a package when it calls a method of a record, too. */
export function notePackagesOfRecords(modules: readonly ModuleName[]): void {
  for (const name of packagesAmong(modules.map(({ id }) => id))) packagesOfRecords.add(name);
}

/** Where some code that runs on executors stands. */
interface Range {
  readonly script: Script;
  readonly start: number;
  readonly end: number;
}

function rangeOf({ script, location, source, analysis }: Site): Range {
  const start = offsetOf(script, location) - analysis.anchor;
  return { script, start, end: start + source.length };
}

const isWithin = ({ script, start, end }: Range, place: { script: Script; offset: number }): boolean =>
  script.file === place.script.file && start <= place.offset && place.offset < end;

/** Warns, once for each, of the statements that give a package settings on the driver alone. */
export class SettingsWatch {
  #setup: readonly Site[] = [];
  /** The scripts that have been searched, by package. */
  readonly #searched = new Map<string, Set<Script>>();
  /** The statements that were found, and that neither have been reported nor are known to run on executors. */
  readonly #pending = new Map<string, Setting[]>();
  /** The functions that have been sent. Their statements are meant for executors. */
  readonly #sent = new Map<string, Site>();

  /** Takes the `setup` function as it was packed. */
  adopt(setup: Packer): void {
    this.#setup = setup.sites;
  }

  /** `packer` is absent for a function that captures nothing. */
  check(packer: Packer | undefined, subject: string, warn: (message: string) => void): void {
    const sites = packer?.sites ?? [];
    for (const site of sites) if (!site.script.packageFolder) this.#sent.set(Object.values(site.location).join(), site);
    const files = [...(packer?.allModules ?? []).map(({ id }) => id), ...sites.map(({ script }) => script.file)];
    for (const name of new Set([...packagesAmong(files), ...packagesOfRecords])) {
      if (name === 'stagelet') continue;
      const found = this.#search(name);
      if (found.length === 0) continue;
      const isRepeated = this.#repeatedBy(sites);
      this.#pending.set(
        name,
        found.filter((setting) => isRepeated(setting)),
      );
      for (const setting of found) if (!isRepeated(setting)) warn(warningFor(setting, name, subject));
    }
  }

  #search(name: string): Setting[] {
    if (!this.#searched.has(name)) refreshScripts();
    const searched = this.#searched.get(name) ?? new Set<Script>();
    this.#searched.set(name, searched);
    const fresh = programScripts().filter((script) => !searched.has(script));
    for (const script of fresh) searched.add(script);
    const found = fresh.length > 0 ? settingsFor(name, fresh) : [];
    return [...(this.#pending.get(name) ?? []), ...found];
  }

  /** Gives the test of whether a statement, or one like it, runs on the executors of a function made of these sites. */
  #repeatedBy(sites: readonly Site[]): (setting: Setting) => boolean {
    const ranges = [...this.#setup, ...sites].filter(({ script }) => !script.packageFolder).map(rangeOf);
    const runs = [...ranges, ...wholeModulesLoadedBy(ranges)];
    const repeated = [...new Set(runs.map(({ script }) => script))]
      .flatMap((script) => statementsIn(script).settings)
      .filter((setting) => runs.some((range) => isWithin(range, setting)));
    const sent = Array.from(this.#sent.values(), rangeOf);
    return (setting) =>
      sent.some((range) => isWithin(range, setting)) ||
      repeated.some(
        ({ target, given }) =>
          target === setting.target && (given === undefined || setting.given === undefined || given === setting.given),
      );
  }
}

const escaped = (text: string): string => text.replace(/[^\w/-]/g, '\\$&');

/** Tells from its text, without parsing it, whether a script may import something whose specifier has this part. */
function importersOf(part: string, scripts: readonly Script[]): Script[] {
  const mention = new RegExp(`(?:from|import|require|_)[\\s(]*['"\`](?:[^'"\`]*/)?${escaped(part)}['"\`/.]`);
  return scripts.filter((script) => mention.test(textOf(script)));
}

/** The statements in these scripts that give a package settings, directly or through a module that exports it again. */
function settingsFor(name: string, scripts: readonly Script[]): Setting[] {
  const settingsIn = (part: string): Setting[] =>
    importersOf(part, scripts).flatMap((script) => statementsIn(script).settings);
  const through = (file: string, isPackages: (key: string | undefined) => boolean): Setting[] =>
    settingsIn(
      basename(file)
        .replace(/\..*/, '')
        .replace(/^index$/, basename(dirname(file))),
    ).filter(
      ({ script, through }) => through && namesFile(through.specifier, script, file) && isPackages(through.path[0]),
    );
  if (isImportedId(name)) return through(fileOfImported(name), () => true);
  const passedOn = importersOf(name, programScripts()).flatMap((script) => {
    const exports = Object(moduleAt(script)?.exports) as object;
    const isPackages = (value: unknown): boolean =>
      Object(value) === value && packagesAmong([knownReference(value as object)?.module?.id]).includes(name);
    const keys = dataMembersOf(exports, true).flatMap(([key, value]) => (isPackages(value) ? key : []));
    const isWhole = isPackages(exports) || keys.includes('default');
    return keys.length > 0 || isWhole
      ? through(script.file!, (key = '') => keys.includes(key) || (isWhole && !(key in exports)) || isPackages(exports))
      : [];
  });
  return [...settingsIn(name).filter(({ packages }) => packages.includes(name)), ...passedOn];
}

/** The modules in `importOnExecutors`, those that the ranges import, and all that either import in turn. */
function wholeModulesLoadedBy(ranges: readonly Range[]): Range[] {
  const scripts = programScripts();
  const listed = importedModules().map(({ file }) => file);
  const whole = (script: Script): Range => ({ script, start: 0, end: Infinity });
  const found = new Set(scripts.filter(({ file }) => listed.includes(file!)));
  const queue = [...ranges, ...Array.from(found, whole)];
  for (const range of queue) {
    for (const load of statementsIn(range.script).loads.filter((it) => isWithin(range, it))) {
      const script = scripts.find(({ file }) => namesFile(load.specifier, range.script, file!));
      if (!script || found.has(script)) continue;
      found.add(script);
      queue.push(whole(script));
    }
  }
  return Array.from(found, whole);
}

function warningFor(setting: Setting, name: string, subject: string): string {
  const { place, text } = quote(setting);
  const remedy = setting.specifier
    ? `Import it in the option 'setup' too: createContext({ setup: () => import('${setting.specifier}') }).`
    : "Do the same in the option 'setup', as in createContext({ setup: () => { … } }). If the statement sets nothing, write `void` before it.";
  return (
    `${place} gives the ${isImportedId(name) ? 'module' : 'package'} '${name}' a setting that executors will not have: ${text}\n` +
    `Each executor loads '${name}' afresh, and it is used by ${subject}. ${remedy}`
  );
}
