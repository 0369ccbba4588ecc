// Runs the shipped machines inside a model. An actor's state is a variable, and xstate works out each transition once.
import { Actor, initialTransition, transition } from 'xstate';
import { stateName } from '../../src/actors/observation.ts';
import { fail } from './model.js';

/** The snapshots of one actor, by number. Other actors appear in them as `{ address }`. */
class Snapshots {
  all = [];
  #machine;
  #address;
  #numbers = new Map();

  constructor(machine, address) {
    this.#machine = machine;
    this.#address = address;
  }

  initial(input) {
    return this.#numberOf(initialTransition(this.#machine, input)[0]);
  }

  /** Gives the `next` snapshot's number, whether the event `isHandled`, and the `effects` in order. */
  after(number, event) {
    const { snapshot, transitions } = this.all[number];
    const key = JSON.stringify(event);
    if (!transitions.has(key)) {
      const [next, actions] = transition(this.#machine, snapshot, event);
      const effects = actions
        .filter(({ type }) => type === 'xstate.emit' || type === 'xstate.sendTo')
        .map(({ params: { to, event } }) => JSON.parse(this.#textOf({ to, event })));
      transitions.set(key, { next: this.#numberOf(next), isHandled: snapshot.can(event), effects });
    }
    return transitions.get(key);
  }

  /** The only real actor that a pure transition knows is the one that stands for `self`. */
  #textOf(data) {
    const self = { address: this.#address };
    return JSON.stringify(data, function (key, value) {
      return this[key] instanceof Actor ? self : value;
    });
  }

  /** A snapshot is rebuilt from its text, so nothing that the text leaves out can bear on a later transition. */
  #numberOf({ value, context }) {
    const text = this.#textOf({ value, context });
    if (!this.#numbers.has(text)) {
      this.#numbers.set(text, this.all.length);
      this.all.push({ snapshot: this.#machine.resolveState(JSON.parse(text)), transitions: new Map() });
    }
    return this.#numbers.get(text);
  }
}

/**
 * The actors of a model. They deliver as xstate does within a process: at once, unless the receiver is in the middle of
 * an event, in which case the message waits in its mailbox. So a move ends with every mailbox empty.
 */
export class Actors {
  #model;
  #byAddress = new Map();

  constructor(model) {
    this.#model = model;
  }

  /** For something other than a machine that actors can send to. */
  addReceiver(address, send) {
    this.#byAddress.set(address, { send });
    return { address };
  }

  /** A place for an actor, which is empty before `start` and after the actor's end. */
  add(address, machine, input, { onHandled, onSent, onInstruction, onSettled, onEnded }) {
    const model = this.#model;
    const snapshots = new Snapshots(machine, address);
    const initial = snapshots.initial(input);
    const current = model.variable();
    let mailbox;

    const handle = (event) => {
      const { next, isHandled, effects } = snapshots.after(current.get(), event);
      const { snapshot } = snapshots.all[next];
      model.log(() => `${address}  ${event.type} -> ${stateName(snapshot.value)}`);
      if (!isHandled) fail(`${address} dropped '${event.type}', which ${stateName(snapshot.value)} does not handle.`);
      current.set(next);
      onHandled?.(event);
      for (const { to, event: message } of effects) {
        (to ? onSent : onInstruction)?.(message);
        if (to) this.#byAddress.get(to.address).send(message);
      }
      onSettled?.(snapshot);
      if (snapshot.status !== 'done') return;
      current.reset();
      mailbox.length = 0;
      onEnded(snapshot);
    };

    const actor = {
      ref: { address },
      isAlive: () => current.get() !== null,
      getSnapshot: () => snapshots.all[current.get()].snapshot,
      startUnlessAlive: () => actor.isAlive() || current.set(initial),
      discard: () => current.reset(),
      send(event) {
        if (!actor.isAlive()) fail(`${address} was sent '${event.type}' after it had ended.`);
        if (mailbox) return void mailbox.push(event);
        try {
          for (mailbox = [event]; mailbox.length > 0; ) handle(mailbox.shift());
        } finally {
          mailbox = undefined;
        }
      },
    };
    this.#byAddress.set(address, actor);
    return actor;
  }
}
