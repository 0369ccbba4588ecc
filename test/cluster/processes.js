// Real NATS servers and workers, for the tests and the benchmark.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';

export const CLI = fileURLToPath(new URL('../../dist/cli.js', import.meta.url));

/** Gives what `look` gives, once that is truthy. */
export async function until(what, look, limitMs = 30_000) {
  for (const deadline = Date.now() + limitMs; Date.now() < deadline; await sleep(20)) {
    const found = await look();
    if (found) return found;
  }
  throw new Error(`Gave up waiting for ${typeof what === 'function' ? what() : what}`);
}

/** One NATS server, its workers and their folders. */
export class TestCluster {
  folder = realpathSync(mkdtempSync(join(tmpdir(), 'cluster-')));
  server;
  port = -1;
  workers = [];
  #programs = [];
  #serverPath;
  #serverOptions;

  constructor(serverPath) {
    this.#serverPath = serverPath;
  }

  get url() {
    return `nats://127.0.0.1:${this.port}`;
  }

  /** Runs a program until the cluster is closed. Its `said(pattern)` waits for that in its output. */
  run([command, ...args], options) {
    const child = spawn(command, args, { stdio: ['ignore', 'pipe', 'pipe'], ...options });
    const program = {
      child,
      output: '',
      ended: once(child, 'exit').then(([code, signal]) => code ?? signal),
      said: (pattern) => until(() => `${pattern} in:\n${program.output}`, () => pattern.exec(program.output)),
      kill: (signal = 'SIGKILL') => (child.kill(signal), program.ended),
    };
    for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (program.output += text));
    this.#programs.push(program);
    return program;
  }

  /** Started again, it has the same port and store. `prefix` is a command that it runs under. */
  async startServer(options = this.#serverOptions ?? {}) {
    const { config = '', host = '127.0.0.1', prefix = [], jetstream = true } = (this.#serverOptions = options);
    const file = join(this.folder, 'nats.conf');
    writeFileSync(file, config);
    const store = jetstream ? ['-js', '-sd', join(this.folder, 'store')] : [];
    this.server = this.run([...prefix, this.#serverPath, '-a', host, '-p', String(this.port), '-c', file, ...store]);
    this.port = Number((await this.server.said(/client connections on \S+:(\d+)[^]*Server is ready/))[1]);
    return this;
  }

  /** A worker with one executor, and a working folder and a scratch folder of its own. */
  launchWorker(name, { url = this.url, flags = [], cli = CLI, prefix = () => [], cwd, env } = {}) {
    const localDir = join(this.folder, `${name}-${this.#programs.length}`);
    mkdirSync(localDir);
    const args = [cli, 'worker', url, '--name', name, '--executors', '1', '--local-dir', localDir, ...flags];
    const worker = this.run([...prefix(localDir), process.execPath, ...args], { cwd: cwd ?? this.folder, env: { ...process.env, ...env } });
    this.workers.push(worker);
    return Object.assign(worker, { name, localDir });
  }

  async startWorker(name, options) {
    const worker = this.launchWorker(name, options);
    await worker.said(/is ready/);
    return worker;
  }

  async close() {
    await Promise.all(this.#programs.map(({ kill }) => kill()));
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 5 });
  }
}
