import { createActor, fromCallback } from 'xstate';

export const RUNS = { seed: 1, numRuns: 300 };

/** An actor that keeps what it is sent. `take` gives what has come since the last call. */
export function mailbox() {
  const received = [];
  const ref = createActor(fromCallback(({ receive }) => receive((event) => received.push(event)))).start();
  return { ref, take: () => received.splice(0) };
}

/** A running actor. `send` delivers some events and gives the instructions that they led to. */
export function drive(machine, input) {
  const actor = createActor(machine, { input });
  const emitted = [];
  actor.on('*', (instruction) => emitted.push(instruction));
  actor.start();
  const take = () => emitted.splice(0);
  return {
    actor,
    take,
    send(...events) {
      for (const event of events) actor.send(event);
      return take();
    },
    get state() {
      return actor.getSnapshot().value;
    },
    get context() {
      return actor.getSnapshot().context;
    },
    get done() {
      return actor.getSnapshot().status === 'done';
    },
  };
}

/** Any generated number picks an item, so that a shrunk script stays valid. */
export const pick = (items, choice) => items[choice % items.length];
