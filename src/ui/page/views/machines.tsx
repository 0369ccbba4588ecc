import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { parameter, withParameters } from '../address.ts';
import { Arrowheads } from '../drawings/graph.tsx';
import { linkTo } from '../format.ts';
import type { Actor } from '../model/actors.ts';
import type { Model } from '../model/model.ts';
import { linkToActor, stepAtAddress } from '../model/steps.ts';
import { Empty } from '../parts.tsx';
import { ChartLegend } from './machines/legend.tsx';
import { Picker } from './machines/picker.tsx';
import { Reference } from './machines/reference.tsx';
import { Stepper } from './machines/stepper.tsx';

/** A block's lock is asked for without its serial number, since the block may have had several. */
function findActor({ actors }: Model, actorId: string): Actor | undefined {
  return actors.all.get(actorId) ?? [...actors.all.values()].findLast((each) => each.actorId.startsWith(`${actorId}#`));
}

/** `actorId` may also be a machine's id, for that chart alone. Without it, every message is shown. */
export function MachinesView({ model, actorId }: { model: Model; actorId: string | undefined }): VNode {
  const { actors } = model;
  const { machines } = model.header!;
  const at = parameter('at');
  const moment = useMemo(() => (at ? stepAtAddress(model, at) : undefined), [at, actors, actors.revision]);
  const centre = actorId ? findActor(model, actorId) : undefined;
  const [firstMachineId] = Object.keys(machines);
  const isBeforeAnyStep = actors.steps.length === 0;
  const machineId = actorId ? Object.hasOwn(machines, actorId) && actorId : isBeforeAnyStep && firstMachineId;
  return (
    <div class="machines">
      <svg class="markers">
        <Arrowheads />
      </svg>
      <Picker model={model} centre={centre} moment={moment} />
      <div class="aids">
        <a href={linkToActor(undefined, at)} aria-current={!actorId && !machineId}>
          {model.header!.tour ? 'This race' : 'Every message'}
        </a>
        <a
          href={withParameters(linkTo('machines', centre?.machineId ?? firstMachineId!), { at })}
          aria-current={Boolean(machineId)}
        >
          Charts
        </a>
        <ChartLegend />
      </div>
      {machineId ? (
        <Reference key={machineId} machines={machines} machineId={machineId} isBeforeAnyStep={isBeforeAnyStep} />
      ) : actorId && !centre?.steps.length ? (
        <Empty>The page has no messages of this actor.</Empty>
      ) : (
        <Stepper key={actorId} model={model} centre={centre} moment={moment} />
      )}
    </div>
  );
}
