import type { AnyStateNode, AnyTransitionDefinition } from 'xstate';
import { transitionsOf } from '../actors/observation.ts';
import type { ChartState, ChartTransition } from './log.ts';

/** Actions and guards are names, or names with a parameter. */
function nameOf(named: unknown): string {
  if (typeof named === 'string') return named;
  const { type, params } = named as { type: string; params?: unknown };
  return typeof params === 'string' ? `${type} ${params}` : type;
}

function transitionOf({ eventType, guard, actions, target, description }: AnyTransitionDefinition): ChartTransition {
  return {
    ...(eventType && { event: eventType }),
    ...(guard && { guard: nameOf(guard) }),
    ...(target?.[0] && { target: target[0].path.join('.') }),
    actions: actions.map(nameOf),
    description,
  };
}

/** What there is to draw of a machine's root, or of any other state. */
export function chartOf(node: AnyStateNode): ChartState {
  const states = Object.values(node.states).map(chartOf);
  return {
    path: node.path.join('.'),
    description: node.description,
    ...(states.length > 0 && { initial: node.initial.target[0]!.path.join('.') }),
    ...(node.type === 'final' && { final: true }),
    entry: node.entry.map(nameOf),
    ...(node.exit.length > 0 && { exit: node.exit.map(nameOf) }),
    transitions: transitionsOf(node).map(transitionOf),
    states,
  };
}
