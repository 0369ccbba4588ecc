import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { LoggedRdd } from '../../log.ts';
import { linkTo } from '../format.ts';
import type { Job, Model } from '../model/model.ts';
import { progressOfStage } from '../model/progress.ts';
import { Badge, ProgressBar, toneOf } from '../parts.tsx';
import { Arrowheads, layOut } from './graph.tsx';

const WIDTH = 290;
/** The heights that the style sheet gives a stage's head and foot together, and each row between them. */
const [FRAME, ROW] = [78, 28];

export function StageGraph({ model, job }: { model: Model; job: Job }): VNode {
  const ids = new Set(job.stages.map(({ stageId }) => stageId));
  const { nodes, edges, width, height } = useMemo(
    () =>
      layOut(
        job.stages.map((stage) => {
          const rows = stage.rdds.length + 1 + Math.sign(stage.omittedRdds);
          return { id: `s${stage.stageId}`, stage, width: WIDTH, height: FRAME + rows * ROW };
        }),
        job.stages.flatMap(({ stageId, parentStageIds }) =>
          parentStageIds
            .filter((id) => ids.has(id))
            .map((id) => ({ from: `s${id}`, to: `s${stageId}`, width: 0, height: 0 })),
        ),
        { rankdir: 'LR', ranksep: 48, nodesep: 16, marginx: 16, marginy: 16 },
      ),
    [job, job.stages.length],
  );
  // A long lineage starts with what earlier jobs did, so the view opens at its end.
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => void (scroller.current!.scrollLeft = width), [width]);
  return (
    <div class="scroller" ref={scroller}>
      <div class="stage-graph" style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height}>
          <Arrowheads />
          {edges.map(({ path }) => (
            <path class="arrow" d={path} />
          ))}
        </svg>
        {nodes.map(({ stage, x, y, height }) => {
          const { stageId, name, rdds, omittedRdds } = stage;
          const progress = progressOfStage(model, job, stage);
          const [ending, site] = name.split(/ at (.*)/s);
          const isSkipped = progress.status === 'skipped';
          return (
            <a
              class={`stage ${toneOf(progress.status)} ${isSkipped ? 'skipped' : ''}`}
              href={model.stages.has(stageId) ? linkTo('stage', stageId) : undefined}
              style={{ left: `${x}px`, top: `${y}px`, width: `${WIDTH}px`, height: `${height}px` }}
            >
              <div class="head">
                <b>Stage {stageId}</b> <Badge status={progress.status} />
              </div>
              {omittedRdds > 0 && <div class="rdd ending">{omittedRdds} earlier operations</div>}
              {rdds.map((rdd) => (
                <Rdd rdd={rdd} />
              ))}
              <div class="rdd ending">
                <span>→ {ending}</span> <small>{site}</small>
              </div>
              <div class="foot">{isSkipped ? 'It did not have to run' : <ProgressBar {...progress} />}</div>
            </a>
          );
        })}
      </div>
      {job.stages.some(({ parentStageIds }) => parentStageIds.some((id) => !ids.has(id))) && (
        <p class="caption">Earlier stages are left out of the graph.</p>
      )}
    </div>
  );
}

function Rdd({
  rdd: { rddId, method, name, callSite, level, cachedCount, partitionCount, skipped },
}: {
  rdd: LoggedRdd;
}): VNode {
  const cache = level
    ? `, ${level}: ${cachedCount} of ${partitionCount} partitions were cached when the job began`
    : '';
  return (
    <div
      class={`rdd ${level ? 'cached' : ''} ${skipped ? 'skipped' : ''}`}
      title={`RDD ${rddId}, ${method} at ${callSite}${cache}`}
    >
      <span>
        {method} {name && <b>{name}</b>}
      </span>{' '}
      <small>{callSite}</small>
    </div>
  );
}
