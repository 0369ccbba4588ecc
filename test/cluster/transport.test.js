// One suite for the transport port, on the simulator's server and on a real one, so that the simulator stays honest.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { accessOf } from '../../src/cluster/access.ts';
import { NatsTransport } from '../../src/cluster/node/nats.ts';
import { ServerProblem } from '../../src/cluster/transport.ts';
import { MemoryBroker } from '../../src/testing/cluster/broker.ts';
import { rejection } from '../support/index.js';
import { runningLoop } from '../support/loop.js';
import { until } from './processes.js';
import { natsServer, startCluster } from './support.js';

/** Each gives `connect()`, and `restart(losesStore, meanwhile)`, which calls back while the server is down. */
async function inMemory() {
  const loop = runningLoop();
  const broker = new MemoryBroker(loop);
  return {
    connect: () => broker.connect(),
    async restart(losesStore, meanwhile) {
      broker.restart(100_000, losesStore);
      await meanwhile();
    },
  };
}

async function real() {
  const cluster = await startCluster();
  return {
    async connect() {
      const transport = await NatsTransport.connect(accessOf('The URL', cluster.url), 'test');
      onTestFinished(() => transport.close());
      return transport;
    },
    async restart(losesStore, meanwhile) {
      // SIGTERM, so that the server has written all that it has acknowledged.
      await Promise.all([cluster.server.kill('SIGTERM'), meanwhile()]);
      if (losesStore) rmSync(join(cluster.folder, 'store'), { recursive: true });
      await cluster.startServer();
    },
  };
}

const [bytes, text] = [(words) => Buffer.from(words), (data) => Buffer.from(data).toString()];
const QUEUE = 'stagelet.mail.a';

/** Keeps what a consumer gets, as `sequence text`. */
async function consume(transport, firstSequence) {
  const got = [];
  const consumer = await transport.consume(QUEUE, firstSequence, (sequence, data) => got.push(`${sequence} ${text(data)}`));
  return { got, consumer, has: (count) => until(`${count} messages`, () => got.length >= count) };
}

function contract(start) {
  const pair = async () => {
    const server = await start();
    return [await server.connect(), await server.connect(), server];
  };
  /** Once this is done, whatever `from` had sent has reached `to`. */
  const crossed = (from, to) => from.flush().then(() => to.flush());

  test('a message reaches those who subscribe at the time, in order', async () => {
    const [a, b] = await pair();
    const got = [];
    a.publish('news', bytes('early'));
    await a.flush();
    const cancel = b.subscribe('news', ({ data, respond }) => (got.push(text(data)), respond(bytes('to nobody'))));
    await b.flush();
    for (const words of ['one', 'two']) a.publish('news', bytes(words));
    a.publish('news');
    a.publish('other', bytes('other'));
    await crossed(a, b);
    cancel();
    a.publish('news', bytes('late'));
    await crossed(a, b);
    expect(got).toEqual(['one', 'two', '']);
  });

  test('a request gets its reply, fails at once if nobody subscribes, and times out if nobody answers', async () => {
    const [a, b] = await pair();
    b.subscribe('echo', ({ data, respond }) => respond(data));
    b.subscribe('silent', () => {});
    await b.flush();
    const chunk = Buffer.alloc(a.chunkBytes, 7);
    expect(chunk.equals(await a.request('echo', chunk, 30_000))).toBe(true);
    expect((await rejection(a.request('echo', Buffer.alloc(2 << 20), 30_000))).message).toMatch(/max_payload/);
    expect((await rejection(a.request('silent', bytes(''), 50))).message).toMatch(/timeout/);
    expect((await rejection(a.request('nobody', bytes(''), 30_000))).message).toMatch(/no responders/);
    await b.close();
    await until('the server to notice', async () => /no responders/.test((await rejection(a.request('echo', bytes(''), 100))).message));
  });

  test('a closed transport refuses requests, and publishes nothing', async () => {
    const [a] = await pair();
    await a.close();
    a.publish('news', bytes('gone'));
    expect(a.isClosed).toBe(true);
    expect((await rejection(a.request('echo', bytes(''), 30_000))).message).toMatch(/closed/);
  });

  test('the stream takes nothing until it is opened, and then numbers the messages of all its subjects', async () => {
    const [a, b] = await pair();
    await rejection(a.append(QUEUE, bytes('lost')));
    const { created, lastSequence } = await a.openStream();
    expect(lastSequence).toBe(0);
    for (const [subject, words] of [[QUEUE, 'one'], ['stagelet.mail.b', 'other'], [QUEUE, 'same'], [QUEUE, 'same']]) await a.append(subject, bytes(words));
    expect(await b.openStream()).toEqual({ created, lastSequence: 4 });
    const [{ got, has, consumer }, all] = [await consume(b, 2), await consume(b, 1)];
    await a.append(QUEUE, bytes('live'));
    await has(3);
    await consumer.close();
    await a.append(QUEUE, bytes('after'));
    await all.has(5);
    expect(got).toEqual(['3 same', '4 same', '5 live']);
  });

  test.each([false, true])('a restart keeps subscriptions and ends consumers, with losesStore %s', async (losesStore) => {
    const [a, b, server] = await pair();
    const before = await a.openStream();
    await a.append(QUEUE, bytes('old'));
    const early = await consume(b, 1);
    await early.has(1);
    b.subscribe('echo', ({ data, respond }) => respond(data));
    const [down, up] = ['down', 'up'].map((name) => Promise.all([a, b].map((each) => once(each, name))));
    await server.restart(losesStore, async () => {
      await down;
      expect([a.isUp, b.isUp]).toEqual([false, false]);
      expect(await rejection(server.connect())).toMatchObject({ constructor: ServerProblem, isLasting: false });
    });
    await up;
    await b.flush();
    expect(text(await a.request('echo', bytes('back'), 30_000))).toBe('back');
    const after = await until('the stream', () => a.openStream().catch(() => setImmediate()));
    expect([after.created === before.created, after.lastSequence]).toEqual(losesStore ? [false, 0] : [true, 1]);
    await a.append(QUEUE, bytes('new'));
    const { got, has } = await consume(b, 1);
    await has(losesStore ? 1 : 2);
    expect([early.got, got]).toEqual([['1 old'], losesStore ? ['1 new'] : ['1 old', '2 new']]);
  });
}

describe("the simulator's server", () => contract(inMemory));
natsServer.describe('a real NATS server', () => contract(real));
