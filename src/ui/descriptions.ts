import { MACHINES } from '../actors/machines.ts';
import type { MachineId } from '../actors/observation.ts';
import { chartOf } from './chart.ts';
import type { ChartState, ChartTransition, LogHeader } from './log.ts';

/** The transition of today that an older one became, which may have gained a guard or another target since. */
function successorOf(old: ChartTransition, { transitions }: ChartState): ChartTransition | undefined {
  const alike = transitions.filter(({ event }) => event === old.event);
  return (
    alike.find(({ guard, target }) => guard === old.guard && target === old.target) ??
    alike.find(({ guard }) => guard !== undefined && guard === old.guard) ??
    (alike.length === 1 ? alike[0] : undefined)
  );
}

function describe(old: ChartState, current: ChartState | undefined): ChartState {
  const childAt = (path: string): ChartState | undefined => current?.states.find((state) => state.path === path);
  return {
    description: current?.description,
    ...old,
    transitions: old.transitions.map((each) => ({
      description: current && successorOf(each, current)?.description,
      ...each,
    })),
    states: old.states.map((state) => describe(state, childAt(state.path))),
  };
}

/** The charts in older logs have no descriptions, and borrow those of today's states and events of the same names. */
export function withDescriptions(header: LogHeader): LogHeader {
  const machines = Object.entries(header.machines ?? {}).map(([id, chart]): [string, ChartState] => [
    id,
    Object.hasOwn(MACHINES, id) && !chart.description
      ? describe(chart, chartOf(MACHINES[id as MachineId].root))
      : chart,
  ]);
  return { ...header, machines: Object.fromEntries(machines) };
}
