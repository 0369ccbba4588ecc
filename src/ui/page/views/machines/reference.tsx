import type { VNode } from 'preact';
import type { ChartState } from '../../../log.ts';
import { parameter } from '../../address.ts';
import { Statechart } from '../../drawings/statechart.tsx';
import { KINDS } from '../../format.ts';
import { statesIn } from '../../model/charts.ts';
import { linkToActor } from '../../model/steps.ts';
import { Card } from '../../parts.tsx';
import { ChartPane, StateMeaning, TransitionMeaning } from './parts.tsx';

interface Props {
  readonly machines: Readonly<Record<string, ChartState>>;
  readonly machineId: string;
  readonly isBeforeAnyStep: boolean;
}

/** A machine's chart, beside the meaning of each of its states and events. It needs no actor. */
export function Reference({ machines, machineId, isBeforeAnyStep }: Props): VNode {
  const chart = machines[machineId]!;
  return (
    <>
      <div class="tabs" role="group" aria-label="Charts">
        {Object.keys(machines).map((id) => (
          <a href={linkToActor(id, parameter('at'))} aria-current={id === machineId}>
            {KINDS[id] ?? id}
          </a>
        ))}
        {isBeforeAnyStep && <span class="muted">No actor has started yet.</span>}
      </div>
      <div class="panes reference">
        <Card title={KINDS[machineId] ?? machineId} aside="Point at a state or an event">
          <ChartPane place={machineId} state={chart}>
            {(onPoint) => <Statechart chart={chart} onPoint={onPoint} />}
          </ChartPane>
        </Card>
        <Card title="States and events">
          <div class="scroller">
            {statesIn(chart).map((state) => (
              <div class="entry">
                <StateMeaning state={state} />
                {state.path === '' && state.transitions.length > 0 && (
                  <p class="muted">In any state that has no rule of its own for the event:</p>
                )}
                {state.transitions.map((transition) => (
                  <TransitionMeaning transition={transition} />
                ))}
              </div>
            ))}
          </div>
        </Card>
      </div>
    </>
  );
}
