import { once } from 'node:events';
import { createWebSocketInspector } from '@statelyai/inspect';
import { TaskContext } from 'stagelet';
import * as machines from 'stagelet/machines';
import { expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { start } from '../support/index.js';
import { PATIENT } from './support.js';

test.for([
  ['process', 'from the start'],
  ['inline', 'after the job'],
])("@statelyai/inspect's client sends every actor of the %s backend to a viewer that connects %s", async ([backend, when]) => {
  const server = new WebSocketServer({ host: '127.0.0.1', port: 0 });
  await once(server, 'listening');
  const received = [];
  server.on('connection', (socket) => socket.on('message', (data) => received.push(JSON.parse(data))));
  const url = `ws://127.0.0.1:${server.address().port}`;
  const inspector = createWebSocketInspector({ url, autoStart: false, serializationDepthLimit: 30, maxDeferredEvents: Infinity });
  onTestFinished(() => {
    inspector.stop();
    server.close();
  });

  if (when === 'from the start') inspector.start();
  const { sc, events } = start({ backend, inspect: inspector.inspect });
  const captured = 'hidden value';
  const rdd = sc.parallelize(Array(6).fill('hidden record'), 6).map((record) => {
    const { partitionId, attemptNumber } = TaskContext.get();
    if (partitionId === 0 && attemptNumber === 0) throw new Error(record);
    return record + captured;
  });
  await rdd.cache().collect();
  if (when === 'after the job') inspector.start();
  const ofType = (wanted) => received.filter(({ type }) => type === `@xstate.${wanted}`);
  const ended = () => ofType('snapshot').filter(({ sessionId, snapshot }) => sessionId.startsWith('task:') && snapshot.status === 'done');
  await expect.poll(() => ended().length, PATIENT).toBe(6);

  const actors = new Map(ofType('actor').map((actor) => [actor.sessionId, actor]));
  expect(actors.size).toBe(ofType('actor').length);
  expect(received.filter(({ sessionId }) => !actors.has(sessionId))).toEqual([]);
  for (const machine of [machines.taskMachine, machines.taskAttemptMachine, machines.blockInfoMachine, machines.loadingGateMachine]) {
    const { definition } = [...actors.values()].find(({ name }) => name === machine.id);
    // The client sends a function, such as a final state's output, by its name.
    const states = JSON.stringify(machine.config.states, (_, value) => (typeof value === 'function' ? { type: value.name } : value));
    expect(JSON.parse(definition).states).toEqual(JSON.parse(states));
  }
  expect(new Set(events.attemptEnd.map(({ executorId }) => executorId)).size).toBe(2);
  for (const { attemptId, taskId, outcome } of events.attemptEnd) {
    const [attempt, task] = [`taskAttempt:${attemptId}`, `task:${taskId}`];
    const messages = ofType('event').map(({ sourceId, event, sessionId }) => `${sourceId} ${event.type} ${sessionId}`);
    expect(actors.get(attempt).parentId).toBe(task);
    expect(messages).toEqual(expect.arrayContaining([`${task} launch ${attempt}`, `${attempt} attemptEnded ${task}`]));
    expect(messages).toContainEqual(expect.stringMatching(`^${attempt} enter loadingGate:`));
    expect(ofType('snapshot').findLast(({ sessionId }) => sessionId === attempt).snapshot).toMatchObject({ value: outcome, status: 'done' });
  }
  expect(JSON.stringify(received)).not.toContain('hidden');
});
