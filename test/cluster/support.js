import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { folder } from '../support/index.js';
import { needs } from '../support/needs.js';
import { TestCluster } from './processes.js';

export const natsServer = needs({ name: 'nats-server', variable: 'NATS_SERVER', commands: ['nats-server'] });

/** A server and these workers, which go when the test ends, after any context that was started later. */
export async function startCluster(names = [], server = {}, worker = {}) {
  const cluster = new TestCluster(natsServer.path);
  onTestFinished(() => cluster.close());
  await cluster.startServer(server);
  await Promise.all(names.map((name) => cluster.startWorker(name, worker)));
  return cluster;
}

/** Files by which a test and its tasks signal to each other. */
export function signals() {
  const path = folder();
  return { path, names: (prefix) => readdirSync(path).filter((name) => name.startsWith(prefix)) };
}

/** For a task: waits until the file is there. */
export async function signalled(path, name) {
  while (!existsSync(join(path, name))) await new Promise((resolve) => setTimeout(resolve, 10));
}

export function isRunning(pid) {
  try {
    process.kill(pid, 0);
    // An orphan that nobody has reaped yet has ended too.
    return !existsSync('/proc') || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** The messages of the warnings that come during the test. */
export function warnings() {
  const messages = [];
  const listen = ({ message }) => messages.push(message);
  process.on('warning', listen);
  onTestFinished(() => void process.off('warning', listen));
  return messages;
}

export const workerOf = (events, executorId) => events.executorAdded.find((added) => added.executorId === executorId).worker;
