import { createReadStream } from 'node:fs';
import type { ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { messageOf } from '../protocol/errors.ts';
import { withDescriptions } from './descriptions.ts';
import { LOG_TYPE, LOG_VERSION, type LogHeader, type LogLine } from './log.ts';
import { servePage } from './server.ts';

const MAX_HEADER_BYTES = 1024 * 1024;

/** A log's header, and the number of bytes before the line break that follows it. */
async function headerOf(path: string): Promise<{ header: LogHeader; length: number }> {
  const start = await buffer(createReadStream(path, { end: MAX_HEADER_BYTES })).catch((error: unknown) => {
    throw new Error(`Cannot read ${path} (${messageOf(error)}).`, { cause: error });
  });
  const lineBreak = start.indexOf('\n', Math.max(0, start.indexOf('{')));
  const length = lineBreak < 0 ? start.length : lineBreak;
  const header = parseOrNull(start.toString('utf8', 0, length).trim()) as Partial<LogHeader> | null;
  if (header?.type !== LOG_TYPE) {
    const advice = "Give a file that the option 'eventLog' wrote, or a simulator's trace.";
    throw new Error(`${path} is not an event log: its first line is not a log's header. ${advice}`);
  }
  if (header.version !== LOG_VERSION) {
    const versions = `version ${header.version}, and this stagelet reads version ${LOG_VERSION}`;
    throw new Error(`${path} is an event log of ${versions}. Update stagelet to open it.`);
  }
  return { header: header as LogHeader, length };
}

function parseOrNull(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return null;
  }
}

/** Serves the page for a log, and gives its address. The file is read afresh for each visit, and may still be growing. */
export async function serveReplay(path: string, port: number): Promise<string> {
  await headerOf(path);
  const sendLog = async (response: ServerResponse): Promise<void> => {
    const { header, length } = await headerOf(path);
    response.write(JSON.stringify(withDescriptions(header)));
    await pipeline(createReadStream(path, { start: length }), response);
  };
  return (await servePage(port, { sendLog })).url;
}

/** Serves the page for the races of a tour, and gives the address of the first. `?race=2` asks for the second. */
export async function serveTour(logs: readonly (readonly LogLine[])[], port: number): Promise<string> {
  const sendLog = (response: ServerResponse): void => {
    const race = new URLSearchParams(response.req.url!.split('?')[1]).get('race');
    const lines = logs[Number(race) - 1] ?? logs[0]!;
    response.end(lines.map((line) => `${JSON.stringify(line)}\n`).join(''));
  };
  return `${(await servePage(port, { sendLog })).url}#/machines`;
}
