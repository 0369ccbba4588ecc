import { join } from 'node:path';
import { expect, it } from 'vitest';
import { folder, start } from '../support/index.js';

it('a map from collectAsMap finds compound keys in closures, broadcasts, records and files', async () => {
  const { sc } = start({ executors: 1 });
  const map = await sc.parallelize([[[1, 'a'], 10], [{ id: 2 }, 20]], 1).collectAsMap();
  const find = (from) => [from.get([1, 'a']), from.get({ id: 2 }), from.has([1, 'b']), from instanceof Map];
  const shared = sc.broadcast(map);
  const one = sc.range(0, 1, 1, 1);
  const records = sc.parallelize([['key', map]], 1).reduceByKey((first) => first).values().persist('DISK_ONLY');
  const path = join(folder(), 'maps');
  await records.saveAsObjectFile(path);
  const found = [
    await one.map(() => find(map)).first(),
    await one.map(() => find(shared.value)).first(),
    await records.map(find).first(),
    find(await records.first()),
    find(await sc.objectFile(path).first()),
  ];
  expect(found).toEqual(Array(5).fill([10, 20, false, true]));
});
