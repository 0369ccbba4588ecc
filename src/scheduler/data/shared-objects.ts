import type { IdentityTest, SerializedClosure, Versions } from '../../closure/executor-side.ts';
import { lineageOf, reachableFrom } from '../../plan/index.ts';
import type { RddState } from '../rdd-state.ts';

// The functions of one attempt share their copy of a captured object. Records that come from elsewhere hold other copies.

/** Gives, for each of a stage's closures, those of its objects that another of them has too. */
export function sharedAmong(
  closures: readonly SerializedClosure[],
): (closure: SerializedClosure) => Versions | undefined {
  const all = closures.flatMap(({ identities }) => identities?.versions ?? []);
  const holders = new Map<number, number>();
  for (const versions of all.length > 1 ? all : []) {
    for (const version of versions.values()) holders.set(version, (holders.get(version) ?? 0) + 1);
  }
  return ({ identities }) => {
    if (!identities || holders.size === 0) return undefined;
    const shared = [...identities.versions].filter(([, version]) => holders.get(version)! > 1);
    return shared.length > 0 ? new Map(shared) : undefined;
  };
}

/**
 * Warnings for the tests of identity in these functions that records would fail, though the same code passes them on the
 * driver. `inputs` are the RDDs whose records the functions get in the same attempt, and `node` is any that they belong to.
 */
export function brokenIdentities(
  own: readonly SerializedClosure[],
  inputs: readonly RddState[],
  node?: RddState,
): string[] {
  const tests = own.flatMap((closure) => closure.identities?.comparisons.map((test) => ({ closure, test })) ?? []);
  if (tests.length === 0) return [];
  const isComputedHere = ({ cache }: RddState): boolean => !cache;
  const near = new Set(
    inputs
      .filter(isComputedHere)
      .flatMap((input) => reachableFrom(input, ({ parents }) => parents.filter(isComputedHere))),
  );
  const upstream = [...new Set((node?.inputs ?? inputs).flatMap(lineageOf))].filter(({ isLaidOut }) => isLaidOut);
  return tests.flatMap(({ closure, test }) => {
    const [id] = test.objectIds as [number];
    const version = closure.identities!.objects.get(id);
    const holds = ({ identities }: SerializedClosure): boolean =>
      test.objectIds.some((it) => identities?.objects.has(it));
    const sources = upstream.filter((source) => source.closures.some(holds));
    if (sources.some((source) => !near.has(source))) return warning(test, 'pass through a shuffle or a cache');
    const isSame = ({ identities }: SerializedClosure): boolean =>
      version !== undefined && identities!.objects.get(id) === version;
    if (
      !sources
        .flatMap(({ closures }) => closures)
        .filter(holds)
        .every(isSame)
    ) {
      return warning(test, 'come from a function with a copy of its own, as the object is large, or changes');
    }
    const hasNoSource = sources.length === 0 && !own.some((other) => other !== closure && holds(other));
    return test.isWithArgument && hasNoSource ? warning(test, 'were made elsewhere') : [];
  });
}

function warning({ subject, path }: IdentityTest, why: string): string {
  return (
    `${subject.replace(/^./, (first) => first.toUpperCase())} looks for \`${path}\` by identity, but its records ${why}. ` +
    'They hold copies, and no copy is `===` to it. Compare a field such as a name or an id, or use strings or numbers.'
  );
}
