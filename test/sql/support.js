import { createContext } from 'stagelet';
import { afterAll } from 'vitest';
import { rejection } from '../support/index.js';

/** One context for all the tests of a file. */
export function sharedContext() {
  const sc = createContext({ backend: 'inline', executors: 2, progress: false });
  afterAll(() => sc.stop());
  return sc;
}

/** Runs a text as if it were a template, for tables of queries. `$$` stands for each value. */
export const query = (tag, text, ...values) => tag(Object.assign(text.split('$$'), { raw: text.split('$$') }), ...values);

export const messageOf = async (promise) => (await rejection(promise)).message;

/** The stages that some work starts. */
export async function stagesOf(sc, work) {
  const stages = [];
  const listen = (event) => stages.push(event);
  sc.on('stageStart', listen);
  const result = await work().finally(() => sc.off('stageStart', listen));
  return { result, stages: stages.length };
}

/** The line of the calling test's file that lies `offset` lines below the call. */
export function siteBelow(offset = 1) {
  const [, file, line] = /([^/(]+):(\d+):\d+\)?$/.exec(new Error().stack.split('\n')[2]);
  return `${file}:${Number(line) + offset}`;
}
