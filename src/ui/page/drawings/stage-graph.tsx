import type { VNode } from 'preact';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import type { LoggedRdd } from '../../log.ts';
import { count, linkTo } from '../format.ts';
import type { Job, Model } from '../model/model.ts';
import { progressOfStage } from '../model/progress.ts';
import { Badge, ProgressBar, toneOf } from '../parts.tsx';
import { Arrowheads, layOut } from './graph.tsx';

const WIDTH = 320;
/** In a window narrower than this, stages go from top to bottom. */
const NARROW = 700;
/** The heights that the style sheet gives a stage's head and foot together, and each row between them. */
const [FRAME, ROW] = [78, 28];

export function StageGraph({ model, job }: { model: Model; job: Job }): VNode {
  const ids = new Set(job.stages.map(({ stageId }) => stageId));
  const rankdir = innerWidth < NARROW ? 'TB' : 'LR';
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
        { rankdir, ranksep: 40, nodesep: 16, marginx: 16, marginy: 16 },
      ),
    [job, job.stages.length, rankdir],
  );
  // A long lineage starts with what earlier jobs did, so the view opens at the last stage.
  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const view = scroller.current!;
    view.scrollLeft = rankdir === 'LR' ? width : (nodes[0]?.x ?? 0) - (view.clientWidth - WIDTH) / 2;
  }, [width]);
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
                <Rdd rdd={rdd} cachedCount={model.cachedCountFor(job, rdd)} />
              ))}
              <div class="rdd ending" title={name}>
                <span>→ {ending}</span> <CallSite site={site ?? ''} />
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

function Rdd({ rdd, cachedCount }: { rdd: LoggedRdd; cachedCount: number }): VNode {
  const { rddId, method, name, callSite, level, partitionCount, skipped } = rdd;
  const share = `${count(cachedCount)} of ${count(partitionCount)}`;
  const isPartial = level !== undefined && cachedCount < partitionCount;
  return (
    <div
      class={`rdd ${isPartial ? 'partial' : level ? 'cached' : ''} ${skipped ? 'skipped' : ''}`}
      title={`RDD ${rddId}, ${name ? `${name}, ` : ''}${method} at ${callSite}${level ? `: ${share} partitions cached as ${level}` : ''}`}
    >
      <span>
        {method} {name && <b>{name}</b>}
      </span>{' '}
      {isPartial && <em>{share} cached</em>} <CallSite site={callSite} />
    </div>
  );
}

/** Where room is short, the file's name gives way and its line number stays. */
function CallSite({ site }: { site: string }): VNode {
  const [file, line = ''] = site.split(/(:\d+)$/);
  return (
    <small class="site" style={{ '--line-length': line.length }}>
      <span>{file}</span>
      {line}
    </small>
  );
}
