import { reachableFrom } from '../plan/index.ts';
import type { Job, Stage } from '../scheduler/jobs/stage.ts';
import type { Stages } from '../scheduler/jobs/stages.ts';
import type { RddState } from '../scheduler/rdd-state.ts';
import type { LoggedRdd, LoggedStage } from './log.ts';

/** Each round of an iterative program has all the earlier ones behind it, so whole lineages would cost N². */
const MAX_STAGES = 64;
const MAX_RDDS = 12;

/** A job's stages, nearest first, as they stand when it begins. */
export function graphOf(job: Job, stages: Stages): LoggedStage[] {
  const needed = new Set([job.resultStage]);
  for (const stage of needed) for (const parent of stages.missingParentsOf(stage)) needed.add(parent);
  const reached = new Set<Stage>([job.resultStage]);
  const graph: LoggedStage[] = [];
  for (const stage of reached) {
    if (graph.length === MAX_STAGES) break;
    const { nodes } = stages.lineageOf(stage);
    const parents = new Set(stages.parentsOf(nodes));
    for (const parent of parents) reached.add(parent);
    const used = new Set(reachableFrom(stage.node, (node) => (node.isFullyCached ? [] : node.parents)));
    graph.push({
      stageId: stage.stageId,
      name: stage.name,
      taskCount: needed.has(stage) ? (stage.output?.missingCount ?? job.partitions.length) : 0,
      parentStageIds: [...parents].map(({ stageId }) => stageId),
      rdds: nodes.slice(-MAX_RDDS).map((node) => rddOf(node, used.has(node))),
      omittedRdds: Math.max(0, nodes.length - MAX_RDDS),
    });
  }
  return graph;
}

function rddOf({ rddId, plan: { method, callSite }, name, layout, cache }: RddState, isUsed: boolean): LoggedRdd {
  return {
    rddId,
    method,
    callSite,
    partitionCount: layout.partitionCount,
    ...(name !== undefined && { name }),
    ...(cache && { level: cache.spec.level, cachedCount: cache.locations.size }),
    ...(!isUsed && { skipped: true }),
  };
}
