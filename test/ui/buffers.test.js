import { PassThrough, Writable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { Backlog } from '../../src/ui/backlog.ts';
import { Model } from '../../src/ui/page/model/model.ts';
import { Viewer } from '../../src/ui/viewer.ts';

test('a full backlog drops the oldest lines, but not those of what is still going on', () => {
  const backlog = new Backlog({ jobs: 300, attempts: 300, blocks: 300, actors: 300 });
  const add = (type, fields) => backlog.add({ type, ...fields }, JSON.stringify({ type, ...fields }));
  const held = () => backlog.lines().map((line) => JSON.parse(line));
  add('stagelet-event-log');
  add('jobStart', { jobId: 'long' });
  add('attemptStart', { attemptId: 'long' });
  add('actor', { actorId: 'long', executorId: 'e' });
  for (const state of ['earlier', 'long']) add('transition', { actorId: 'long', state });
  for (const blockId of ['long', 'gone']) add('blockUpdated', { blockId, stored: true });
  add('blockUpdated', { blockId: 'gone', stored: false });
  for (let id = 0; id < 1000; id++) {
    for (const type of ['jobStart', 'jobEnd']) add(type, { jobId: id });
    for (const type of ['attemptStart', 'attemptEnd']) add(type, { attemptId: `a${id}` });
    for (const stored of [true, false]) add('blockUpdated', { blockId: id, stored });
    add('actor', { actorId: `x${id}` });
    add('transition', { actorId: `x${id}`, done: true });
  }
  expect(held().length).toBeLessThan(40);
  expect(held().slice(0, 8)).toMatchObject([
    { type: 'stagelet-event-log' },
    { type: 'gap' },
    { jobId: 'long' },
    { attemptId: 'long' },
    { type: 'actor', actorId: 'long' },
    { state: 'long' },
    { blockId: 'long' },
    { jobId: expect.any(Number) },
  ]);
  add('executorLost', { executorId: 'e' });
  expect(held().filter(({ actorId }) => actorId === 'long')).toEqual([]);
});

test('a viewer gets the backlog and then each new line, once and in order', async () => {
  const lines = Array.from({ length: 6000 }, (_, number) => String(number));
  const stream = new PassThrough({ highWaterMark: 1 });
  const body = text(stream);
  const viewer = new Viewer(stream, lines.slice(0, 2500));
  for (const line of lines.slice(2500)) {
    viewer.write(line);
    if (line.endsWith('00')) await new Promise((resolve) => setTimeout(resolve));
  }
  viewer.end();
  expect((await body).trimEnd().split('\n')).toEqual(lines);
});

test('a viewer that does not read is cut off once it is 32 MB behind', () => {
  const stream = new Writable({ write() {} });
  const viewer = new Viewer(stream, ['header']);
  const line = 'x'.repeat(1024 * 1024);
  for (let count = 0; count < 32; count++) viewer.write(line);
  expect([stream.destroyed, stream.writableLength]).toEqual([false, 'header\n'.length]);
  viewer.write(line);
  expect(stream.destroyed).toBe(true);
});

test('the page counts a block that an attempt pushed out as evicted, but not one unpersisted or never in memory', () => {
  const model = new Model();
  const update = (blockId, memoryBytes, diskBytes) =>
    model.apply({ type: 'blockUpdated', executorId: 'e', blockId, stored: memoryBytes + diskBytes > 0, memoryBytes, offHeapBytes: 0, diskBytes });
  for (const blockId of ['moved', 'dropped', 'unpersisted']) update(blockId, 9, 0);
  model.apply({ type: 'attemptStart', attemptId: 'a', executorId: 'e' });
  for (const blockId of ['moved', 'tooLarge']) update(blockId, 0, 9);
  for (const blockId of ['dropped', 'unpersisted']) update(blockId, 0, 0);
  model.apply({ type: 'attemptEnd', attemptId: 'a', metrics: {}, displaced: ['moved', 'dropped', 'tooLarge'] });
  expect([...model.storage.blocks.values()].filter(({ evictions }) => evictions).map(({ blockId }) => blockId)).toEqual(['moved', 'dropped']);
});
