// Compiled against the built package, and never run.
import { createContext, HashPartitioner, RangePartitioner } from 'stagelet';
import type { Histogram, RDD, Stats } from 'stagelet';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>()` compiles only if the value has exactly that type. */
declare function typeOf<Actual>(value: Actual): {
  is<Expected>(...proof: Same<Actual, Expected> extends true ? [] : [wrong: Actual]): void;
  holds<Expected>(...proof: Same<Actual extends RDD<infer T> ? T : never, Expected> extends true ? [] : [wrong: Actual]): void;
};

await using sc = createContext();

const stopWords = new Set(['the', 'and']);
const top = await sc
  .textFile('books/*.txt')
  .flatMap((line) => line.split(/\s+/))
  .filter((word) => word !== '' && !stopWords.has(word))
  .map((word) => [word, 1])
  .reduceByKey((a, b) => a + b)
  .top(10, ([, count]) => count);
typeOf(top).is<[string, number][]>();

const words = sc.textFile('words.txt');
const numbers = sc.range(0, 9);
const pairs = sc.parallelize([['a', 1], ['b', 2]]);
const dates = words.map((word) => [word, new Date(word)]);

// Pairs need no `as const`, wherever they are made.
typeOf(pairs).holds<[string, number]>();
typeOf(dates).holds<[string, Date]>();
typeOf(words.map((word) => [[word, word.length], [1, word]])).holds<[[string, number], [number, string]]>();
typeOf(words.flatMap((word) => [[word, 1]])).holds<[string, number]>();
typeOf(words.flatMap((line) => line.split(' ').map((word) => [word, 1]))).holds<[string, number]>();
typeOf(words.flatMap((word) => (word ? [[word, 1]] : []))).holds<[string, number]>();
declare const cursor: AsyncIterable<{ id: number }>;
typeOf(sc.fromAsync(cursor, { partitions: 2 })).holds<{ id: number }>();
typeOf(words.mapAsync(async (word) => [word, 1])).holds<[string, number]>();
typeOf(words.mapAsync(async (word) => word.length, { retries: 1, onError: 'skip' })).holds<number>();
typeOf(words.mapAsync(async (word) => word.length, { onError: (_, word) => word })).holds<number | string>();
typeOf(words.mapAsync(async (word) => word.length, { onError: async () => null })).holds<number | null>();
typeOf(words.mapBatches((batch) => batch.map((word) => [word, 1]))).holds<[string, number]>();
typeOf(words.mapPartitions(async (records) => (await records.toArray()).map((word) => [word, 1]))).holds<[string, number]>();
typeOf(
  words.mapPartitionsWithIndex(async function* (index, records) {
    for await (const word of records) yield [word, index];
  }),
).holds<[string, number]>();
typeOf(pairs.mapValues((n) => [n, 1]).reduceByKey((a, b) => [a[0] + b[0], a[1] + b[1]])).holds<[string, [number, number]]>();
typeOf(words.map((word) => [word, word.length] as const).reduceByKey(Math.max)).holds<[string, number]>();

typeOf(pairs.mapValues((n) => [n]).reduceByKey((a, b) => a.concat(b))).holds<[string, number[]]>();
typeOf(pairs.mapValues(() => 1).reduceByKey((a, b) => a + b)).holds<[string, number]>();
typeOf(await words.map((word) => [word.length, 1]).reduce((a, b) => [a[0] + b[0], a[1] + b[1]])).is<[number, number]>();

// Generic code keeps its own types.
export const latest = <K, V>(rdd: RDD<[K, V]>): RDD<[K, V]> => rdd.map((pair) => pair).reduceByKey((_, b) => b);
export const listed = <K, V>(rdd: RDD<[K, V]>): RDD<[K, V[]]> =>
  rdd.combineByKey((value) => [value], (list, value) => [...list, value], (a, b) => [...a, ...b]);

// Records
typeOf(words.map((word) => word.split(''))).holds<string[]>();
typeOf(words.map((word) => ({ word, count: 1 }))).holds<{ word: string; count: number }>();
typeOf(words.map((word): unknown => word)).holds<unknown>();
typeOf(words.map((word) => word.at(0)).filter((letter) => letter !== undefined)).holds<string>();
typeOf(words.glom()).holds<string[]>();
typeOf(words.keyBy((word) => word.length)).holds<[number, string]>();
typeOf(numbers.pipe(['cat'])).holds<string>();
typeOf(numbers.barrier().mapPartitions((records) => records)).holds<number>();

// Sets and layout
typeOf(words.union(numbers)).holds<string | number>();
typeOf(pairs.distinct().intersection(pairs).subtract(pairs).sample(false, 0.5).coalesce(1)).holds<[string, number]>();
typeOf(words.cartesian(numbers)).holds<[string, number]>();
typeOf(words.zip(numbers).zipWithIndex()).holds<[[string, number], number]>();
typeOf(words.zipPartitions(numbers, (_, others) => others)).holds<number>();
typeOf(words.zipPartitions([numbers, dates], (_a, _b, last) => last)).holds<[string, Date]>();
typeOf(words.randomSplit([0.8, 0.2])).is<[RDD<string>, RDD<string>]>();
typeOf(words.groupBy((word) => word.length, new HashPartitioner(2))).holds<[number, string[]]>();
typeOf(pairs.partitionBy(new RangePartitioner(['m'])).sortByKey().sortBy(([, n]) => n).setName('n').cache()).holds<[string, number]>();

// Pairs
typeOf(pairs.keys()).holds<string>();
typeOf(pairs.values()).holds<number>();
typeOf(pairs.flatMapValues((n) => [String(n)])).holds<[string, string]>();
typeOf(pairs.foldByKey(0, (a, b) => a + b)).holds<[string, number]>();
typeOf(pairs.aggregateByKey(0, (total, n) => total + n, (a, b) => a + b)).holds<[string, number]>();
typeOf(pairs.aggregateByKey([0, 0], ([sum, count], n) => [sum + n, count + 1], (a, b) => [a[0] + b[0], a[1] + b[1]])).holds<[string, [number, number]]>();
typeOf(pairs.combineByKey((n) => new Set([n]), (set, n) => set.add(n), (a, b) => new Set([...a, ...b]))).holds<[string, Set<number>]>();
typeOf(pairs.combineByKey((n) => [n], (list, n) => [...list, n], (a, b) => a.concat(b))).holds<[string, number[]]>();
typeOf(pairs.combineByKey(() => 1, (count) => count + 1, (a, b) => a + b)).holds<[string, number]>();
typeOf(pairs.combineByKey((n) => [n, 1], ([sum, count], n) => [sum + n, count + 1], (a, b) => [a[0] + b[0], a[1] + b[1]])).holds<[string, [number, number]]>();
typeOf(pairs.aggregateByKey([] as number[], (list, n) => [...list, n], (a, b) => a.concat(b))).holds<[string, number[]]>();
typeOf(pairs.groupByKey()).holds<[string, number[]]>();
typeOf(pairs.cogroup(dates)).holds<[string, [number[], Date[]]]>();
typeOf(pairs.cogroup([dates, pairs])).holds<[string, [number[], Date[], number[]]]>();
typeOf(pairs.join(dates)).holds<[string, [number, Date]]>();
typeOf(pairs.leftOuterJoin(dates)).holds<[string, [number, Date | undefined]]>();
typeOf(pairs.rightOuterJoin(dates)).holds<[string, [number | undefined, Date]]>();
typeOf(pairs.fullOuterJoin(dates)).holds<[string, [number | undefined, Date | undefined]]>();
typeOf(pairs.subtractByKey(dates).sampleByKey(false, { a: 0.5 })).holds<[string, number]>();

// Actions
typeOf(await words.first()).is<string>();
typeOf(await words.takeSample(false, 3, { group: 'g' })).is<string[]>();
typeOf(await words.min((word) => word.length)).is<string>();
typeOf(await numbers.fold(0, (a, b) => a + b)).is<number>();
typeOf(await words.aggregate(0, (total, word) => total + word.length, (a, b) => a + b)).is<number>();
typeOf(await words.treeAggregate({ count: 0 }, ({ count }) => ({ count: count + 1 }), (a) => a, 3)).is<{ count: number }>();
typeOf(await dates.lookup('a')).is<Date[]>();
typeOf(await dates.countByKey()).is<Map<string, number>>();
typeOf(await pairs.countByValue()).is<Map<[string, number], number>>();
typeOf(await dates.collectAsMap()).is<Map<string, Date>>();
typeOf(await numbers.stats()).is<Stats>();
typeOf(await numbers.histogram(2)).is<Histogram>();
for await (const pair of pairs) typeOf(pair).is<[string, number]>();

// @ts-expect-error Not pairs.
words.reduceByKey((a) => a);
// @ts-expect-error The total would change its type.
pairs.reduceByKey((a, b) => `${a}${b}`);
// @ts-expect-error Not numbers.
void words.mean();
// @ts-expect-error The keys differ in type, so nothing would match.
pairs.join(numbers.keyBy((n) => n));
// @ts-expect-error The key is a string.
void pairs.lookup(1);
// @ts-expect-error A per-record function gets no index.
words.map((word: string, index: number) => word + index);
// @ts-expect-error flatMap does not await.
words.flatMap(async (word) => [word]);
// @ts-expect-error A plain object has only strings as keys.
numbers.keyBy((n) => n).sampleByKey(false, { 1: 0.5 });

typeOf(sc.csvFile('a.csv')).holds<Record<string, string>>();
typeOf(sc.csvFile<'id' | 'name'>('a.csv')).holds<Record<'id' | 'name', string>>();
typeOf(sc.csvFile<{ id: string }>('a.csv')).holds<{ id: string }>();

typeOf(sc.sql`select ${1} from ${words}`).holds<Record<string, unknown>>();
typeOf(sc.sql<{ users: bigint }>`select count(*) users`).holds<{ users: bigint }>();
typeOf(sc.sql({ partitions: 2, decimals: 'string' })<{ price: string }>`from 'a.parquet'`).holds<{ price: string }>();
// @ts-expect-error A query is a template, so that no value is spliced into its text.
sc.sql('select 1');
// @ts-expect-error Rows are objects.
void sc.sql<number>`select 1`;
