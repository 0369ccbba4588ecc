"""Records Spark's answers in answers.json. agreement.test.js has the same cases for stagelet.

Run it with: bench/peers/run python test/spark/record.py
"""
import json
import math
from operator import add
from pathlib import Path

from pyspark import SparkContext
from pyspark.statcounter import StatCounter

sc = SparkContext()
sc.setLogLevel("OFF")
of = sc.parallelize
none = sc.emptyRDD


def exactly(*partitions):
    return of(partitions, len(partitions)).flatMap(lambda records: records)


def layout(rdd):
    return {"partitions": rdd.getNumPartitions(), "hasPartitioner": rdd.partitioner is not None}


def histogram(rdd, buckets):
    return dict(zip(["edges", "counts"], rdd.histogram(buckets)))


def summary(stats: StatCounter):
    names = ["count", "sum", "mean", "min", "max", "variance", "stdev", "sampleVariance", "sampleStdev"]
    return {name: float(getattr(stats, name)()) for name in names}


def groups(rdd):
    return rdd.mapValues(lambda sides: [sorted(side) for side in sides]).collect()


left = of([("a", 1), ("b", 2), ("a", 3), ("c", 4), ("a", 1)], 3)
right = of([("a", 10), ("d", 40), ("a", 30), ("b", 20)], 2)
nothing = of([], 2)
hashed = left.partitionBy(4)
gappy = exactly([], [3, 1], [], [3], [2, 5, 1], [])

CASES = {
    "range cuts evenly": lambda: sc.range(0, 10, 1, 4).glom().collect(),
    "range downwards": lambda: sc.range(10, 0, -3, 2).glom().collect(),
    "range that is empty": lambda: sc.range(5, 0, 1, 2).glom().collect(),
    "more partitions than records": lambda: of([1, 2], 5).glom().collect(),
    "glom of no partitions": lambda: none().glom().collect(),
    "mapPartitionsWithIndex runs on empty partitions": lambda: gappy.mapPartitionsWithIndex(lambda i, rs: [(i, sum(rs))]).collect(),
    "pipe runs on empty partitions": lambda: gappy.pipe("wc -l").map(int).collect(),
    "pipe keeps empty lines": lambda: of(["a", "", "b"], 1).pipe("cat").collect(),
    "pipe with an environment": lambda: of([1], 1).pipe("printenv WORD", {"WORD": "hello"}).collect(),
    "union keeps partitions and duplicates": lambda: gappy.union(none()).union(sc.range(1, 3, 1, 2)).glom().collect(),
    "distinct": lambda: gappy.distinct().collect(),
    "intersection drops duplicates": lambda: gappy.intersection(of([1, 1, 3, 9], 2)).collect(),
    "intersection with nothing": lambda: gappy.intersection(nothing).collect(),
    "subtract keeps duplicates": lambda: gappy.subtract(of([1, 9], 2)).collect(),
    "subtract from nothing": lambda: nothing.subtract(gappy).collect(),
    "cartesian": lambda: exactly([1, 2], [3]).cartesian(exactly(["a"], ["b", "c"])).collect(),
    "cartesian with nothing": lambda: gappy.cartesian(none()).collect(),
    "zip": lambda: sc.range(0, 5, 1, 2).zip(sc.range(10, 15, 1, 2)).collect(),
    "zip of unequal partition counts": lambda: sc.range(0, 4, 1, 2).zip(sc.range(0, 4, 1, 3)).collect(),
    "zip of unequal lengths": lambda: sc.range(0, 4, 1, 2).zip(sc.range(0, 6, 1, 2)).collect(),
    "zipWithIndex": lambda: gappy.zipWithIndex().collect(),
    "zipWithUniqueId": lambda: gappy.zipWithUniqueId().collect(),
    "sample of all": lambda: gappy.sample(False, 1.0, 1).collect(),
    "sample of none": lambda: gappy.sample(True, 0.0, 1).collect(),
    "sample of a negative fraction": lambda: gappy.sample(False, -0.5, 1).collect(),
    "sampleByKey of all or none": lambda: left.sampleByKey(False, {"a": 1.0, "b": 0.0, "c": 1.0}, 1).collect(),
    "sampleByKey without a key's fraction": lambda: left.sampleByKey(False, {"a": 1.0}, 1).collect(),
    "randomSplit with a weight of 0": lambda: [part.collect() for part in gappy.randomSplit([0, 2], 1)],
    "takeSample of more than there are": lambda: gappy.takeSample(False, 10, 1),
    "takeSample with replacement": lambda: of([7], 3).takeSample(True, 4, 1),
    "takeSample of nothing": lambda: nothing.takeSample(True, 4, 1),
    "groupBy": lambda: gappy.groupBy(lambda x: x % 2).mapValues(sorted).collect(),
    "coalesce joins neighbours": lambda: sc.range(0, 7, 1, 7).coalesce(3).glom().collect(),
    "coalesce never adds partitions": lambda: sc.range(0, 4, 1, 2).coalesce(5).glom().collect(),
    "coalesce with a shuffle": lambda: layout(gappy.coalesce(9, True)),
    "sortBy downwards": lambda: gappy.sortBy(lambda x: x, False).collect(),
    "sortByKey of arrays": lambda: of([((1, "b"), 0), ((1,), 0), ((0, "z"), 0), ((1, "B"), 0)], 2).sortByKey().keys().collect(),
    "sortByKey of nothing": lambda: nothing.sortByKey().collect(),
    "repartitionAndSortWithinPartitions": lambda: gappy.keyBy(lambda x: x).repartitionAndSortWithinPartitions(2, lambda k: k % 2).keys().glom().collect(),
    "mapValues keeps the partitioner": lambda: layout(hashed.mapValues(str)),
    "flatMapValues keeps the partitioner": lambda: layout(hashed.flatMapValues(range)),
    "filter keeps the partitioner": lambda: layout(hashed.filter(bool)),
    "sample keeps the partitioner": lambda: layout(hashed.sample(False, 0.5)),
    "map drops the partitioner": lambda: layout(hashed.map(lambda pair: pair)),
    "coalesce drops the partitioner": lambda: layout(hashed.coalesce(2)),
    "union of like partitioners": lambda: layout(hashed.union(right.partitionBy(4))),
    "union of unlike partitioners": lambda: layout(hashed.union(right.partitionBy(3))),
    "reduceByKey keeps the partition count": lambda: layout(left.reduceByKey(add)),
    "reduceByKey": lambda: left.reduceByKey(add).collect(),
    "foldByKey starts afresh in each partition": lambda: exactly([("a", 1), ("a", 2)], [], [("a", 3), ("b", 4)]).foldByKey(100, add).collect(),
    "aggregateByKey": lambda: exactly([("a", 1), ("a", 2)], [("a", 3)]).aggregateByKey(10, add, max).collect(),
    "combineByKey": lambda: left.combineByKey(lambda _: 1, lambda n, _: n + 1, add).collect(),
    "cogroup": lambda: groups(left.cogroup(right)),
    "cogroup of three": lambda: groups(left.groupWith(right, nothing)),
    "join": lambda: left.join(right).collect(),
    "join on null": lambda: of([(None, 1)], 1).join(of([(None, 2)], 1)).collect(),
    "leftOuterJoin": lambda: left.leftOuterJoin(right).collect(),
    "rightOuterJoin": lambda: left.rightOuterJoin(right).collect(),
    "fullOuterJoin": lambda: left.fullOuterJoin(right).collect(),
    "fullOuterJoin with nothing": lambda: nothing.fullOuterJoin(right).collect(),
    "subtractByKey": lambda: left.subtractByKey(of([("b", 0), ("z", 0)], 1)).collect(),
    "first": lambda: gappy.first(),
    "first of nothing": lambda: nothing.first(),
    "take": lambda: [gappy.take(count) for count in [0, 3, 99]],
    "top and takeOrdered": lambda: [gappy.top(3), gappy.takeOrdered(3), gappy.takeOrdered(2, lambda x: -x), nothing.top(2)],
    "isEmpty": lambda: [none().isEmpty(), nothing.isEmpty(), gappy.isEmpty(), of([None], 2).isEmpty()],
    "reduce merges in partition order": lambda: gappy.map(str).reduce(add),
    "reduce of nothing": lambda: nothing.reduce(add),
    "fold uses its zero in each partition and once more": lambda: [gappy.fold(100, add), nothing.fold(100, add), none().fold(100, add)],
    "aggregate": lambda: gappy.aggregate("<", lambda text, x: text + str(x), lambda a, b: a + "|" + b),
    "treeReduce": lambda: sc.range(0, 20, 1, 9).treeReduce(add),
    "treeReduce of nothing": lambda: nothing.treeReduce(add),
    "treeAggregate": lambda: [sc.range(0, 20, 1, 9).treeAggregate(0, add, add, 3), none().treeAggregate(0, add, add)],
    "treeAggregate with a zero that counts": lambda: nothing.treeAggregate(100, add, add),
    "lookup": lambda: [left.lookup("a"), hashed.lookup("a"), hashed.lookup("z")],
    "countByKey": lambda: list(left.countByKey().items()),
    "countByValue": lambda: list(gappy.countByValue().items()),
    "collectAsMap keeps the last value": lambda: list(right.collectAsMap().items()),
    "countApproxDistinct of few": lambda: [gappy.countApproxDistinct(), nothing.countApproxDistinct()],
    "toLocalIterator": lambda: list(gappy.toLocalIterator()),
    "sum": lambda: [gappy.sum(), nothing.sum(), none().sum()],
    "min and max": lambda: [gappy.min(), gappy.max(), left.max(lambda pair: pair[1]), left.keys().min()],
    "max of nothing": lambda: nothing.max(),
    "mean of nothing": lambda: nothing.mean(),
    "variance of nothing": lambda: nothing.variance(),
    "stats": lambda: summary(gappy.stats()),
    "stats of one": lambda: summary(of([4], 3).stats()),
    "histogram": lambda: histogram(sc.range(0, 51, 1, 3), 4),
    "histogram of equal numbers": lambda: histogram(of([2, 2, 2], 2), 3),
    "histogram of one bucket": lambda: histogram(gappy, 1),
    "histogram of nothing": lambda: histogram(nothing, 2),
    "histogram of an infinity": lambda: histogram(of([1.0, math.inf], 1), 2),
    "histogram of NaN": lambda: histogram(of([1.0, math.nan, 3.0], 1), 2),
    "histogram with edges": lambda: histogram(of([-1, 0, 1, 2, 5, 6, math.nan], 2), [0, 2, 5]),
    "histogram of nothing with edges": lambda: histogram(nothing, [0, 1]),
    "histogram with edges out of order": lambda: histogram(gappy, [2, 1]),
}


def answer(case):
    try:
        value = case()
    except Exception:
        return '{"fails": true}'
    # JSON has no NaN.
    return json.dumps({"gives": value}).replace("NaN", '"NaN"')


lines = ",\n".join(f"    {json.dumps(name)}: {answer(case)}" for name, case in CASES.items())
Path(__file__).with_name("answers.json").write_text(f'{{\n  "spark": "{sc.version}",\n  "answers": {{\n{lines}\n  }}\n}}\n')
