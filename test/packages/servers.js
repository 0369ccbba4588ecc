import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { TestCluster } from '../cluster/processes.js';

async function listen(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return server;
}

async function freePort() {
  const server = await listen();
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts PostgreSQL on this machine, with an empty database. */
export async function startPostgres(postgres) {
  const programs = new TestCluster();
  try {
    // PostgreSQL refuses to run as root.
    const user = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};
    if (user.uid) chownSync(programs.folder, user.uid, user.gid);
    const [data, options] = [join(programs.folder, 'data'), { ...user, cwd: programs.folder }];
    execFileSync(join(dirname(postgres), 'initdb'), ['-D', data, '-U', 'test', '-A', 'trust', '--no-sync', '--no-locale'], options);
    const port = await freePort();
    await programs.run([postgres, '-D', data, '-h', '127.0.0.1', '-p', port, '-k', ''], options).said(/ready to accept/);
    return { url: `postgres://test@127.0.0.1:${port}/postgres`, close: () => programs.close() };
  } catch (error) {
    await programs.close();
    throw error;
  }
}

/** Starts an HTTP server, PostgreSQL and Redis on this machine. `env` has their URLs. */
export async function startServers({ postgres, redis }) {
  const database = await startPostgres(postgres);
  const programs = new TestCluster();
  const http = await listen(({ url, headers }, response) => {
    response.setHeader('content-type', 'application/json').end(JSON.stringify([url, headers['x-caller']]));
  });
  const close = () => (http.close().closeAllConnections(), Promise.all([programs.close(), database.close()]));
  try {
    const redisPort = await freePort();
    await programs.run([redis, '--bind', '127.0.0.1', '--port', redisPort, '--save', ''], { cwd: programs.folder }).said(/Ready to accept/);
    const env = {
      HTTP_URL: `http://127.0.0.1:${http.address().port}`,
      POSTGRES_URL: database.url,
      REDIS_URL: `redis://127.0.0.1:${redisPort}`,
    };
    return { env, close };
  } catch (error) {
    await close();
    throw error;
  }
}
