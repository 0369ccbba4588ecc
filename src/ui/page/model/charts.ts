import type { ChartState, ChartTransition } from '../../log.ts';
import { type Step, stepAt } from './actors.ts';

/** The transitions that one event led to, in order. */
export type Route = readonly ChartTransition[];

/** No event of any machine leads to more transitions in a row. */
const MAX_ROUTE_LENGTH = 6;

export const isWithin = (path: string | undefined, outer: string): boolean =>
  path !== undefined && (outer === '' || path === outer || path.startsWith(`${outer}.`));

export const keyOf = (path: string): string => path.slice(path.lastIndexOf('.') + 1);

/** A state and all those inside it, outer ones first. */
export const statesIn = (state: ChartState): ChartState[] => [state, ...state.states.flatMap(statesIn)];

export const stateIn = (chart: ChartState, path: string | undefined): ChartState | undefined =>
  statesIn(chart).find((state) => state.path === path);

/** Such as `leave [hasWaiter] → loading`. */
export function signatureOf({ event, guard, target }: ChartTransition): string {
  return [event ?? 'always', guard && `[${guard}]`, target !== undefined && `→ ${target}`].filter(Boolean).join(' ');
}

/** Whether the event took one of some transitions, whichever of the possible routes it went by. */
export const tookOneOf = (routes: readonly Route[], transitions: readonly ChartTransition[]): boolean =>
  routes.length > 0 && routes.every((route) => route.some((transition) => transitions.includes(transition)));

/** The route that a step took. Of a log that does not record it, every route that it may have taken. */
export function routesOf(chart: ChartState, step: Step | undefined): Route[] {
  if (step?.state === undefined || step.isLoss) return [];
  if (step.taken) {
    const byId = (id: string): ChartTransition | [] => {
      const [path, place] = id.split('#');
      return stateIn(chart, path)?.transitions[Number(place)] ?? [];
    };
    return [step.taken.flatMap(byId)];
  }
  const before = stepAt(step.actor, step.index - 1);
  const routes = before ? routesBetween(chart, before.state!, step.event.type, step.state) : [];
  if (step.actor.machineId !== 'loadingGate' || step.event.type !== 'leave') return routes;
  // A gate stays in `loading` whether a waiter leaves or its loader hands over, so the states cannot tell those apart.
  const { loader } = (before?.context ?? {}) as { loader?: { requestId: string } | null };
  const isLoader = loader?.requestId === (step.event as { requestId?: string }).requestId;
  return routes.filter(([first]) => (first!.guard !== 'isNotLoader') === isLoader);
}

/** The shortest routes by which an event can lead from one state to another, if its guards allow. */
export function routesBetween(chart: ChartState, from: string, event: string, to: string): Route[] {
  const settle = (path: string): string => {
    const { initial } = stateIn(chart, path) ?? {};
    return initial === undefined ? path : settle(initial);
  };
  let reached = [{ route: [] as Route, state: from }];
  for (let length = 0; length < MAX_ROUTE_LENGTH; length++) {
    reached = reached.flatMap(({ route, state }) =>
      candidates(chart, state, length === 0 ? event : undefined).map((transition) => ({
        route: [...route, transition],
        state: settle(transition.target ?? state),
      })),
    );
    const arrived = reached.filter(({ state }) => state === to);
    if (arrived.length > 0) return arrived.map(({ route }) => route);
  }
  return [];
}

/** xstate tries the innermost state first, and never gets past a transition that has no guard. */
function candidates(chart: ChartState, path: string, event: string | undefined): ChartTransition[] {
  const all = statesIn(chart)
    .filter((state) => isWithin(path, state.path))
    .reverse()
    .flatMap(({ transitions }) => transitions.filter((transition) => transition.event === event));
  const certain = all.findIndex(({ guard }) => guard === undefined);
  return certain < 0 ? all : all.slice(0, certain + 1);
}
