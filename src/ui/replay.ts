import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../protocol/errors.ts';
import { LOG_TYPE, LOG_VERSION, type LogHeader } from './log.ts';
import { servePage } from './server.ts';

const MAX_HEADER_BYTES = 1024 * 1024;

async function headerOf(path: string): Promise<Partial<LogHeader> | null> {
  const start = await text(createReadStream(path, { end: MAX_HEADER_BYTES })).catch((error: unknown) => {
    throw new Error(`Cannot read ${path} (${messageOf(error)}).`, { cause: error });
  });
  try {
    return JSON.parse(start.trimStart().split('\n')[0]!) as Partial<LogHeader> | null;
  } catch {
    return null;
  }
}

/** Serves the page for a log, and gives its address. The file is read afresh for each visit, and may still be growing. */
export async function serveReplay(path: string, port: number): Promise<string> {
  const header = await headerOf(path);
  if (header?.type !== LOG_TYPE) {
    const advice = "Give a file that the option 'eventLog' wrote, or a simulator's trace.";
    throw new Error(`${path} is not an event log: its first line is not a log's header. ${advice}`);
  }
  if (header.version !== LOG_VERSION) {
    const versions = `version ${header.version}, and this stagelet reads version ${LOG_VERSION}`;
    throw new Error(`${path} is an event log of ${versions}. Update stagelet to open it.`);
  }
  const { url } = await servePage(port, { sendLog: (response) => pipeline(createReadStream(path), response) });
  return url;
}
