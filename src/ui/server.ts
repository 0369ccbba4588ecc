import { randomBytes, timingSafeEqual } from 'node:crypto';
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { executorEntry } from '../backends/executor-entry.ts';
import { messageOf } from '../protocol/errors.ts';

/** Each takes an id, and says whether it found that job or attempt running. */
export interface Commands {
  cancel(jobId: string): boolean;
  kill(attemptId: string): boolean;
}

export interface PageSource {
  /** Writes the log's lines as the body. */
  sendLog(response: ServerResponse): void | Promise<void>;
  /** Absent for a replay. */
  readonly commands?: Commands;
}

const FILES = new Map([
  ['/', ['index.html', 'text/html']],
  ['/main.js', ['main.js', 'text/javascript']],
  ['/style.css', ['style.css', 'text/css']],
  ['/machines.css', ['machines.css', 'text/css']],
] as const);

const HEADERS = {
  'cache-control': 'no-store',
  'content-security-policy': "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
  'content-type': 'text/plain; charset=utf-8',
  'cross-origin-resource-policy': 'same-origin',
  'referrer-policy': 'same-origin',
  'x-content-type-options': 'nosniff',
};

/** Any port will do, since a tunnel may give the page another. A name that someone pointed at 127.0.0.1 will not. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

/** Serves the page on the loopback interface. */
export async function servePage(port: number, source: PageSource): Promise<{ server: Server; url: string }> {
  const token = randomBytes(16).toString('hex');
  const server = createServer((request, response) => {
    for (const [name, value] of Object.entries(HEADERS)) response.setHeader(name, value);
    answer(request, response, source, token).catch((error: unknown) => {
      if (response.headersSent) response.destroy();
      else response.writeHead(500).end(messageOf(error));
    });
  });
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error: unknown) => {
    const advice = 'Choose another port, or leave it out to get a free one.';
    throw new Error(`Cannot serve the page on port ${port} (${messageOf(error)}). ${advice}`, { cause: error });
  });
  // A connection that cannot be accepted, as when descriptors run out, must not end the program.
  server.on('error', () => {});
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  return { server, url: source.commands ? `${url}?token=${token}` : url };
}

async function answer(
  request: IncomingMessage,
  response: ServerResponse,
  source: PageSource,
  token: string,
): Promise<void> {
  const reply = (status: number, text = ''): void => void response.writeHead(status).end(text);
  const { host = '', origin, authorization = '' } = request.headers;
  if (!LOOPBACK_HOST.test(host)) return reply(403, 'This page is served only as 127.0.0.1 or localhost.');
  if (origin !== undefined && origin !== `http://${host}`) return reply(403, 'Other sites may not use this page.');

  const path = request.url!.split('?')[0]!;
  const file = FILES.get(path as '/');
  if (request.method === 'GET' && file) {
    const body = await readFile(join(dirname(executorEntry()), 'page', file[0]));
    return void response.writeHead(200, { 'content-type': `${file[1]}; charset=utf-8` }).end(body);
  }
  if (request.method === 'GET' && path === '/log') {
    response.setHeader('stagelet-mode', source.commands ? 'live' : 'replay');
    return source.sendLog(response);
  }
  const [, command, id] = /^\/(cancel|kill)\/([\w-]+)$/.exec(path) ?? [];
  if (request.method !== 'POST' || !id || !source.commands) return reply(404, 'There is nothing at this address.');
  const [given, wanted] = [Buffer.from(authorization), Buffer.from(`Bearer ${token}`)];
  if (given.length !== wanted.length || !timingSafeEqual(given, wanted)) {
    return reply(403, 'To cancel or kill, open the whole address that sc.uiUrl() gives, with its token.');
  }
  return source.commands[command as keyof Commands](id) ? reply(204) : reply(409, 'It is no longer running.');
}
