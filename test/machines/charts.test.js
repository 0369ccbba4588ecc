// What holds for every machine.
import { describe, expect, test } from 'vitest';
import * as exported from '../../machines/index.ts';

const statesIn = (state) => [state, ...Object.values(state.states).flatMap(statesIn)];
const transitionsOf = (state) => [...[...state.transitions.values()].flat(), ...(state.always ?? [])];
const isOneSentence = (text) => /^[A-Z][^.!?]+\.$/.test(text ?? '');

describe.each(Object.entries(exported).filter(([name]) => name.endsWith('Machine')))('%s', (name, { id, root, implementations }) => {
  const states = statesIn(root);

  test('every state and every transition has a description of one sentence', () => {
    const parts = states.flatMap((state) => [
      [state.id, state.description],
      ...transitionsOf(state).map(({ eventType, description }) => [`${state.id} ${eventType || 'always'}`, description]),
    ]);
    expect(parts.filter(([, description]) => !isOneSentence(description))).toEqual([]);
  });

  test('its id is its name', () => {
    expect(`${id}Machine`).toBe(name);
  });

  // xstate passes over an unknown action in silence, and takes a transition that does nothing for one that is not there.
  test('every action that it names exists, and every transition has a target or an action', () => {
    const transitions = states.flatMap(transitionsOf);
    const named = [...states.flatMap(({ entry, exit }) => [...entry, ...exit]), ...transitions.flatMap(({ actions }) => actions)];
    expect(named.filter((action) => !((action.type ?? action) in implementations.actions))).toEqual([]);
    expect(transitions.filter(({ target, actions }) => !target && actions.length === 0).map(({ source }) => source.id)).toEqual([]);
  });

  test('every final state has an output, which the machine passes on', () => {
    const finals = states.filter(({ type }) => type === 'final');
    expect(finals).not.toEqual([]);
    expect(finals.filter(({ output }) => output === undefined).map(({ id }) => id)).toEqual([]);
    expect(root.output({ event: { output: 'that of the final state' } })).toBe('that of the final state');
  });
});
