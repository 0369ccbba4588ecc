import { createRequire } from 'node:module';
import { WRITTEN_FORMAT } from '../ports/serialization.ts';
import type { Announcement } from './contract.ts';

export const { version: VERSION } = createRequire(import.meta.url)('stagelet/package.json') as { version: string };

/** What decides whether a driver and a worker understand each other. */
export const RUNTIME = { version: VERSION, node: process.versions.node, format: WRITTEN_FORMAT };

/** Why this driver cannot use a worker, with the remedy, if it cannot. */
export function mismatchWith({ name, version, node, format }: Announcement): string | undefined {
  if (version !== VERSION) {
    const remedy = `Install stagelet@${VERSION} there, and start the worker again`;
    return `worker '${name}' runs stagelet ${version}, but this program runs ${VERSION}. ${remedy}`;
  }
  if (format === RUNTIME.format) return undefined;
  if (format === undefined)
    return `worker '${name}' runs an older build of stagelet ${VERSION}. Install this program's there, and start it again`;
  return (
    `worker '${name}' runs Node ${node}, which serialises in V8's format ${format}, but this program's Node ` +
    `${RUNTIME.node} uses format ${RUNTIME.format}. Run both on the same major version of Node`
  );
}
