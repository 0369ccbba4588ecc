import * as machines from 'stagelet/machines';

function* transitionsIn(node) {
  for (const list of [...node.transitions.values(), node.always ?? []]) yield* list;
  for (const child of Object.values(node.states)) yield* transitionsIn(child);
}

function nameOf({ source, eventType, guard, target, actions }) {
  const condition = guard && `[${guard.type ? `${guard.type} ${guard.params}` : guard}]`;
  const effect = target ? `-> ${target[0].id}` : `/ ${actions.join(', ')}`;
  return [`${source.id}:`, eventType || 'always', condition, effect].filter(Boolean).join(' ');
}

/** A Task runs the chart of each of its attempts itself, and reports the steps as actions. */
function transitionOf({ from, event }) {
  let node = machines.driverAttemptMachine.getStateNodeById(`driverAttempt.${from}`);
  while (!node.transitions.has(event)) node = node.parent;
  return node.transitions.get(event)[0];
}

/** Counts how often each transition of the machines is taken. Give `inspect` to `simulate`. */
export function transitionCounter() {
  const all = Object.values(machines).filter(({ root }) => root).flatMap(({ root }) => [...transitionsIn(root)]);
  const counts = new Map(all.map((transition) => [transition, 0]));
  return {
    inspect({ type, action, _transitions }) {
      const isAttemptStep = type === '@xstate.action' && action.type === 'attemptStep';
      for (const taken of isAttemptStep ? [transitionOf(action.params)] : (_transitions ?? [])) if (counts.has(taken)) counts.set(taken, counts.get(taken) + 1);
    },
    counts: () => [...counts].map(([transition, count]) => [nameOf(transition), count]),
  };
}
