import { relative } from 'node:path';
import { ClosureFingerprints, type Ingredient, mentions } from '../closure/index.ts';
import { versionOf } from '../durable/runs.ts';
import { folderColumnsOf, type HiveReadOptions } from '../io/index.ts';
import type { SizedSplit } from '../io/splits.ts';
import { fingerprintOf, operatorDigest, standInOf } from '../plan/fingerprint.ts';
import { type PlanNode, propertiesOf, reachableFrom } from '../plan/index.ts';
import { type Operator, withoutPlanning } from '../plan/operators/index.ts';
import { Packed, packedIn } from '../plan/packed.ts';
import { contentVersionOf } from '../ports/file-version.ts';
import { isS3 } from '../ports/paths.ts';
import { BroadcastHandle } from '../scheduler/data/shared-values.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';
import { digestOf } from '../serializer/digest.ts';
import type { Dataset } from './dataset.ts';

/** Sources whose records follow from their operator and split. Any other is taken to differ in every program. */
const REPEATABLE_SOURCES = ['parallelize', 'fromAsync', 'range', 'files', 'sqlQuery'];
const FORMATS_WITH_PATHS = ['wholeText', 'binary'];

/**
 * What names a durable RDD's stored work. Its code and captured values name the folder, and a unit's input names the
 * unit, so that new input leaves the other units where they are.
 */
export class DurableKeys {
  /** The name of the folder. */
  readonly version: string;
  /** All that went into `version`, to explain a change. */
  readonly ingredients: readonly Ingredient[];
  readonly #scheduler: Scheduler;
  readonly #closures = new ClosureFingerprints((handle) =>
    handle instanceof BroadcastHandle ? handle.contents.closure : undefined,
  );
  /** Whether records may hold their file's path. Otherwise, input may move together with the stored work. */
  readonly #dependsOnPaths: boolean;

  constructor({ scheduler, node: { plan } }: Dataset) {
    this.#scheduler = scheduler;
    const { modules = [], closure: setup } = (standInOf(plan) === undefined && scheduler.preparation) || {};
    const prepared = [
      ...modules.flatMap(({ id }) => this.#closures.ofModule(id)),
      ...(setup ? this.#closures.ingredientsOf(setup) : []),
    ];
    this.version = versionOf(digestOf([fingerprintOf(plan, this.#identify), prepared.map(([, digest]) => digest)]));
    const nodes = reachableFrom(plan, (node) => (standInOf(node) === undefined ? node.inputs : []));
    this.ingredients = [
      ['its steps', digestOf(nodes.map(({ operator }) => operator.kind))],
      ...nodes.flatMap((node) => this.#ingredientsOf(node)),
      ...prepared,
    ];
    this.#dependsOnPaths = reachableFrom(plan, ({ inputs }) => inputs).some(
      ({ operator }) =>
        (operator.kind === 'files' && FORMATS_WITH_PATHS.includes(operator.reading.format)) ||
        packedIn(withoutPlanning(operator)).some(({ closure }) => mentions(closure, 'inputFile')),
    );
  }

  /** Gives the key of a file as a `files` operator reads it: by its path, size, and modification time or ETag. */
  fileKeysOf({ plan }: RddState): (split: SizedSplit) => string {
    const { settings, ports } = this.#scheduler;
    const reading = operatorDigest(plan.operator, () => '');
    const isMovable = !this.#dependsOnPaths && !isS3(settings.checkpointDir!);
    const { hivePartitioning } = (plan.operator as Operator<'files'>).reading.options as HiveReadOptions;
    return ({ path, fileSize, version }) => {
      const place = isMovable && !isS3(path) ? relative(settings.checkpointDir!, path) : path;
      const content = version === undefined ? ports.chance.id() : isS3(path) ? version : contentVersionOf(version);
      // Folders above `checkpointDir` give columns too, and are no part of `place`.
      return digestOf([reading, place, fileSize, content, ...(hivePartitioning ? folderColumnsOf(path) : [])]);
    };
  }

  /** For each partition of an RDD that has been laid out, a hash of all the input that it is computed from, and how. */
  partitionKeysOf(root: RddState): readonly string[] {
    const keys = new Map<RddState, readonly string[]>();
    for (const node of reachableFrom(root, ({ durable, inputs }) => (durable ? [] : inputs))) {
      // The folder's name covers per-record steps, or a `version` stands in for them.
      const isSkipped = propertiesOf(node.plan.operator).isPerRecord;
      keys.set(node, node.durable?.keys ?? (isSkipped ? keys.get(node.inputs[0]!)! : this.#keysOf(node, keys)));
    }
    return keys.get(root)!;
  }

  /** The same for a whole RDD, with its code even where a `version` stands in for that. */
  exactKeyOf(node: RddState): string {
    return digestOf([fingerprintOf(node.plan, this.#identify), this.partitionKeysOf(node)]);
  }

  #keysOf(node: RddState, keys: ReadonlyMap<RddState, readonly string[]>): string[] {
    const { plan, layout, inputs, parents, shuffles } = node;
    const isRepeatable = inputs.length > 0 || REPEATABLE_SOURCES.includes(plan.operator.kind);
    const common = digestOf(
      [
        isRepeatable ? operatorDigest(plan.operator, () => '') : this.#scheduler.ports.chance.id(),
        layout.dependencies?.filter((dependency) => dependency !== 'unused'),
        shuffles.map(({ parent, write }) => [keys.get(parent), write.partitionCount, write.routing]),
      ],
      (value) => (value instanceof Packed ? this.#identify(value) : value),
    );
    const fileKeyOf = plan.operator.kind === 'files' && this.fileKeysOf(node);
    return Array.from({ length: layout.partitionCount }, (_, at) => {
      const split = layout.splitOf?.(at);
      const own = fileKeyOf
        ? (split as SizedSplit[]).map((each) => [fileKeyOf(each), each.offset, each.length])
        : split;
      const reads = layout.readsOf?.(at).map(([input, partition]) => keys.get(inputs[input]!)![partition]);
      return digestOf([common, at, own, reads ?? parents.map((parent) => keys.get(parent)![at])]);
    });
  }

  #ingredientsOf(node: PlanNode): Ingredient[] {
    const version = standInOf(node);
    if (version !== undefined) return [["the option 'version'", version]];
    return [
      ...packedIn(withoutPlanning(node.operator)).flatMap(({ closure }) => this.#closures.ingredientsOf(closure)),
      [`the arguments of ${node.method}()`, operatorDigest(node.operator, () => '')],
    ];
  }

  readonly #identify = ({ closure }: Packed): string => this.#closures.digestOf(closure);
}
