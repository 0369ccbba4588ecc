import { basename, dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkValue, isFunction } from '../check/index.ts';
import { capture } from '../closure/index.ts';
import type { SerializedClosure } from '../closure/index.ts';
import type { ActionRun } from '../scheduler/jobs/action-run.ts';
import { PlanNode } from '../scheduler/plan.ts';
import type { Layout } from '../scheduler/plan.ts';
import type { Scheduler } from '../scheduler/scheduler.ts';

/** An RDD without its public face. */
export interface Dataset {
  readonly scheduler: Scheduler;
  readonly node: PlanNode;
}

export type LayOut = (run: ActionRun) => Layout | Promise<Layout>;

/** Empty in a bundle without `import.meta`, where stagelet's frames cannot be told from the user's. */
const OWN_FOLDER = import.meta.url ? dirname(fileURLToPath(import.meta.url)) : '';

/** The frames of the user's code that led here. */
export function userFrames(): string[] {
  const frames = (new Error().stack ?? '').split('\n').filter((line) => line.trimStart().startsWith('at '));
  return OWN_FOLDER === '' ? frames : frames.filter((frame) => !frame.includes(OWN_FOLDER) && /:\d+:\d+/.test(frame));
}

/** Where the user called stagelet, such as `main.js:12`. */
export function callSite([frame = '']: readonly string[] = userFrames()): string {
  const [, file, line] = /([^\s(]+):(\d+):\d+\)?$/.exec(frame) ?? [];
  return file ? `${basename(file)}:${line}` : 'an unknown place';
}

/** Adds an RDD to the plan. `wide` says that it may shuffle its inputs. */
export function derive(
  scheduler: Scheduler,
  method: string,
  inputs: readonly Dataset[],
  layOut: LayOut,
  wide = false,
): Dataset {
  if (inputs.some((input) => input.scheduler !== scheduler))
    throw new TypeError(`${method}() cannot combine RDDs of different contexts.`);
  const origin = {
    rddId: scheduler.nextId('rdd'),
    method,
    callSite: callSite(),
    inputs: inputs.map(({ node }) => node),
    wide,
  };
  return { scheduler, node: new PlanNode(origin, layOut) };
}

/** An RDD whose every partition is computed from the same partition of its parent. */
export function narrow(
  parent: Dataset,
  method: string,
  layout: Pick<Layout, 'operator' | 'closures' | 'orderSensitive' | 'barrier' | 'splitOf'>,
  keepsKeys = false,
): Dataset {
  return derive(parent.scheduler, method, [parent], () => ({
    ...layout,
    ...following(parent),
    partitioning: keepsKeys ? parent.node.layout.partitioning : undefined,
  }));
}

/** The layout of an operator that reads the same partition of its parent, and has no partitioning yet. */
export function following({ node }: Dataset): Pick<Layout, 'parents' | 'partitionCount'> {
  return { parents: [node], partitionCount: node.layout.partitionCount };
}

/** Packs a value as it is now, so that a partition that is computed again later sees the same. */
export function packValue({ ports, preparation, backend }: Scheduler, value: unknown, name: string): SerializedClosure {
  return capture(value, { name, warn: ports.warn, settings: preparation?.settingsWatch, isInline: backend.isInline });
}

export function packFunction(scheduler: Scheduler, fn: unknown, method: string): SerializedClosure {
  checkValue(`The function passed to ${method}()`, fn, isFunction);
  return packValue(scheduler, fn, `the function passed to ${method}()`);
}

/** A comparator, as for `Array.prototype.sort`, would give NaN for every key and so an order that means nothing. */
export function checkKeyFunction(key: unknown, method: string): void {
  if (typeof key === 'function' && key.length > 1) {
    throw new TypeError(`${method}() takes a function that gives a record's key, not one that compares two records.`);
  }
}
