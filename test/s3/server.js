import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { needs } from '../support/needs.js';

export const seaweed = needs({ name: 'SeaweedFS', variable: 'WEED', commands: ['weed'] });

export const WRITER = { accessKey: 'writer-key-id', secretKey: 'writer-secret-key' };
export const READER = { accessKey: 'reader-key-id', secretKey: 'reader-secret-key' };

const PARTS = ['s3', 'master', 'volume', 'filer'];
const IDENTITIES = [
  { name: 'writer', credentials: [WRITER], actions: ['Admin', 'Read', 'List', 'Write'] },
  { name: 'reader', credentials: [READER], actions: ['Read', 'List'] },
];

export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

/**
 * Variables that hold the client to one endpoint. They outrank or blank out whatever the machine has, so that nothing
 * can lead it to a real account or to the instance metadata address.
 */
export function environmentFor(endpoint, { accessKey, secretKey } = WRITER) {
  const nowhere = join(tmpdir(), 'stagelet-no-such-folder', 'file');
  return {
    ...Object.fromEntries(Object.keys(process.env).filter((name) => name.startsWith('AWS_')).map((name) => [name, undefined])),
    AWS_ENDPOINT_URL: endpoint,
    AWS_ACCESS_KEY_ID: accessKey,
    AWS_SECRET_ACCESS_KEY: secretKey,
    AWS_REGION: 'us-east-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: nowhere,
    AWS_SHARED_CREDENTIALS_FILE: nowhere,
  };
}

/**
 * Starts SeaweedFS on loopback, with one bucket that holds empty objects at these keys. `env` is what a program needs
 * in order to use it; a value of `undefined` there stands for a variable to remove.
 */
export async function startS3(emptyKeys = []) {
  const bucket = 'bucket';
  const folder = mkdtempSync(join(tmpdir(), 'weed-'));
  const ports = await freePorts(8);
  writeFileSync(join(folder, 's3.json'), JSON.stringify({ identities: IDENTITIES }));
  const flags = [
    ...PARTS.flatMap((part, at) => [`${part}.port=${ports[at]}`, `${part}.port.grpc=${ports[at + 4]}`]),
    'ip=127.0.0.1', 'ip.bind=127.0.0.1', 's3.ip.bind=127.0.0.1', 's3.port.iceberg=0', 'master.telemetry=false',
    's3', 's3.config=s3.json', 'dir=.', 'filer.localSocket=filer.sock', 's3.localSocket=s3.sock',
    'master.peers=none', 'master.volumeSizeLimitMB=256', 'volume.max=100', 'volume.minFreeSpace=0',
  ];
  const endpoint = `http://127.0.0.1:${ports[0]}`;
  const log = openSync(join(folder, 'log'), 'w');
  const child = spawn(seaweed.path, ['server', ...flags.map((flag) => `-${flag}`)], {
    cwd: folder,
    env: { HOME: folder, TMPDIR: folder },
    stdio: ['ignore', log, log],
  });
  closeSync(log);
  await once(child, 'spawn');
  const exited = once(child, 'exit');
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
  const credentials = { accessKeyId: WRITER.accessKey, secretAccessKey: WRITER.secretKey };
  const client = new S3Client({ endpoint, credentials, region: 'us-east-1', forcePathStyle: true, defaultsMode: 'standard' });

  async function stop() {
    client.destroy();
    process.off('exit', kill);
    kill();
    await exited;
    rmSync(folder, { recursive: true, force: true });
    // No flag moves these.
    PARTS.forEach((part, at) => rmSync(`/tmp/seaweedfs-${part}-grpc-${ports[at + 4]}.sock`, { force: true }));
  }

  /** The gateway listens before there is a volume to write to. */
  async function untilItWorks(command) {
    for (const deadline = Date.now() + 45_000; ; await setTimeout(100)) {
      try {
        return await client.send(command, { abortSignal: AbortSignal.timeout(1000) });
      } catch (cause) {
        if (child.exitCode === null && Date.now() < deadline) continue;
        const words = readFileSync(join(folder, 'log'), 'utf8').slice(-2000);
        await stop();
        throw new Error(`SeaweedFS did not start.\n${words}`, { cause });
      }
    }
  }
  await untilItWorks(new CreateBucketCommand({ Bucket: bucket }));
  // Version 4.18 takes one write of data, and then stalls or fails all others until it is 15 s old. Empty ones pass.
  for (const Key of emptyKeys) await untilItWorks(new PutObjectCommand({ Bucket: bucket, Key, Body: Buffer.alloc(0) }));
  for (const Key of ['first', 'second']) await untilItWorks(new PutObjectCommand({ Bucket: bucket, Key, Body: Buffer.alloc(4096) }));
  return { endpoint, bucket, client, env: environmentFor(endpoint), pid: child.pid, stop };
}
