// The glue that the runner and the executor share, asked in ways that neither of them does.
import { beforeEach, expect, test } from 'vitest';
import { createActor } from 'xstate';
import { blockInfoMachine, loadingGateMachine, taskAttemptMachine } from '../../machines/index.ts';
import { AttemptGlue } from '../../src/glue/attempt-glue.ts';
import { warnings } from './support.js';

// xstate warns of each event that it drops.
beforeEach(() => void warnings());

class BareAttempt extends AttemptGlue {
  runBody() {}
  awaitAnswer = (answered) => answered;
}

function launch(attemptId) {
  const attempt = new BareAttempt(createActor(taskAttemptMachine, { input: { attemptId } }).start());
  attempt.actor.send({ type: 'launch' });
  return attempt;
}

const startGate = () => createActor(loadingGateMachine, { input: { blockId: 'a' } }).start();
const claimsOf = ({ actor }) => actor.getSnapshot().context.claims;

test('G12: a late arrival at a gate that has closed is told to look again', async () => {
  const [gate, late] = [startGate(), launch('late')];
  (await launch('first').enterGate('a', () => gate)).leave(true);
  expect(gate.getSnapshot().value).toBe('closed');
  expect([await late.enterGate('a', () => gate), claimsOf(late)]).toEqual(['loaded', []]);
});

test("G12: so is one whose request is in the gate's mailbox when it closes", async () => {
  const [gate, late] = [startGate(), launch('late')];
  const pass = await launch('first').enterGate('a', () => gate);
  const answer = new Promise((resolve) => {
    gate.subscribe(({ value }) => value === 'loading' && (pass.leave(false), resolve(late.enterGate('a', () => gate))));
  });
  gate.send({ type: 'leave', requestId: 'nobody', stored: false });
  expect([await answer, claimsOf(late)]).toEqual(['loaded', []]);
});

test('G12: a late request for the lock of a block that has gone is a miss', async () => {
  const [block, late] = [createActor(blockInfoMachine, { input: { blockId: 'a', level: 'MEMORY_ONLY' } }).start(), launch('late')];
  (await launch('first').lock('a', () => block, 'create')).release();
  expect(block.getSnapshot().value).toBe('removed');
  expect([await late.lock('a', () => block, 'read'), claimsOf(late)]).toEqual(['missing', []]);
});
