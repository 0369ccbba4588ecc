import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { nkeys } from '@nats-io/transport-node';
import { createContext } from 'stagelet';
import { expect, test } from 'vitest';
import { folder, launch, rejection, start } from '../support/index.js';
import { needs } from '../support/needs.js';
import { CLI } from './processes.js';
import { natsServer, startCluster } from './support.js';

const openssl = needs({ name: 'OpenSSL', variable: 'OPENSSL', commands: ['openssl'] });
const SECRET = 'hush';
const PASSWORD = `${SECRET}@/${SECRET}`;
const withLogin = ({ url }, login) => url.replace('//', `//${login}@`);
const sum = (options) => start(options).sc.range(0, 4).sum();

natsServer.describe('logins', () => {
  test('a password lets a driver and a worker in, and shows nowhere', async () => {
    const cluster = await startCluster([], { config: `authorization { user: ann, password: "${PASSWORD}" }` });
    const url = withLogin(cluster, `ann:${encodeURIComponent(PASSWORD)}`);
    const workers = await Promise.all([
      cluster.startWorker('a', { url }),
      cluster.startWorker('b', { env: { NATS_USER: 'ann', NATS_PASSWORD: PASSWORD } }),
    ]);
    const eventLog = join(folder(), 'events.jsonl');
    const { sc, events } = start({ backend: url, eventLog });
    const seenByTasks = await sc.range(0, 2, 1, 2).map(() => JSON.stringify([process.env, process.argv])).collect();
    await sc.stop();
    expect(events.executorAdded).toHaveLength(2);
    const titles = workers.map(({ child }) => execFileSync('ps', ['-o', 'args=', '-p', String(child.pid)], { encoding: 'utf8' }));
    const shown = [seenByTasks, titles, workers.map(({ output }) => output), readFileSync(eventLog, 'utf8'), inspect([sc, events], { depth: 9 })];
    expect(shown.join()).not.toContain(SECRET);
  });

  test('a wrong token is an error that names the cause and not the token', async () => {
    const cluster = await startCluster([], { config: 'authorization { token: right }' });
    const url = withLogin(cluster, SECRET);
    const worker = cluster.launchWorker('a', { url });
    const error = await rejection(sum({ backend: url }));
    expect(error.message).toContain(`The NATS server at ${cluster.url} refused the login`);
    expect(await worker.ended).toBe(1);
    await worker.said(/refused the login/);
    expect(inspect(error) + worker.output).not.toContain(SECRET);
    await cluster.startWorker('b', { env: { NATS_TOKEN: 'right' } });
    expect(await sum({ backend: withLogin(cluster, 'right') })).toBe(6);
  });

  test.each([['--password=hush'], ['nats://me:hush@127.0.0.1:1']])('the unexpected argument %s is not quoted whole', async (argument) => {
    const worker = (await startCluster()).launchWorker('a', { flags: [argument] });
    expect(await worker.ended).toBe(1);
    await worker.said(/error: (unknown option '--password=…'|too many arguments)/);
    expect(worker.output).not.toContain('hush');
  });

  test('a server that comes back with another login is complained of once', async () => {
    const cluster = await startCluster(['a'], { config: 'authorization { token: first }' }, { env: { NATS_TOKEN: 'first' } });
    const [worker] = cluster.workers;
    await cluster.server.kill();
    await cluster.startServer({ config: 'authorization { token: second }' });
    await cluster.server.said(/(authentication error[^]*){3}/);
    expect(worker.output.match(/out of reach|Authorization Violation/g)).toEqual(['out of reach', 'Authorization Violation']);
  });

  test('a worker on loopback warns of a server without a login that listens elsewhere too', async () => {
    // The server only says that it does.
    const [open, closed] = await Promise.all([startCluster(['a'], { config: 'client_advertise: "0.0.0.0"' }), startCluster(['a'])]);
    expect(open.workers[0].output).toContain('Warning: the NATS server listens on 0.0.0.0 and has no login');
    expect(closed.workers[0].output).not.toContain('Warning');
  });

  test('a credentials file works with a server that trusts an operator', async () => {
    const [operator, system, account, user] = [nkeys.createOperator(), nkeys.createAccount(), nkeys.createAccount(), nkeys.createUser()];
    const jwt = (issuer, subject, nats) => {
      const encode = (value) => Buffer.from(JSON.stringify(value)).toString('base64url');
      const claims = { iss: issuer.getPublicKey(), sub: subject.getPublicKey(), iat: 1, nats: { version: 2, ...nats } };
      const signed = `${encode({ typ: 'JWT', alg: 'ed25519-nkey' })}.${encode(claims)}`;
      return `${signed}.${Buffer.from(issuer.sign(Buffer.from(signed))).toString('base64url')}`;
    };
    const unlimited = (names) => Object.fromEntries(names.split(' ').map((name) => [name, -1]));
    const accountJwt = (key, names) => `${key.getPublicKey()}: "${jwt(operator, key, { type: 'account', limits: unlimited(names) })}"`;
    const config = `operator: "${jwt(operator, operator, { type: 'operator' })}"
      system_account: ${system.getPublicKey()}
      resolver: MEMORY
      resolver_preload: { ${accountJwt(system, 'subs data payload conn')}
        ${accountJwt(account, 'subs data payload conn mem_storage disk_storage streams consumer')} }`;
    const block = (name, text) => `-----BEGIN ${name}-----\n${text}\n------END ${name}------\n`;
    const text = block('NATS USER JWT', jwt(account, user, { type: 'user', ...unlimited('subs data payload') })) + block('USER NKEY SEED', Buffer.from(user.getSeed()));
    const creds = join(folder({ 'user.creds': text }), 'user.creds');
    const cluster = await startCluster(['a'], { config }, { flags: ['--creds', creds] });
    expect(await sum({ backend: cluster.url, nats: { creds } })).toBe(6);
    expect((await rejection(sum({ backend: cluster.url, nats: { creds: `${creds}.gone` } }))).message).toMatch(/no such file.*user\.creds\.gone/);
  });

  openssl.describe('TLS', () => {
    function certificate(cwd, name, address) {
      const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name}`.split(' ');
      const [cert, key] = [join(cwd, `${name}.pem`), join(cwd, `${name}.key`)];
      execFileSync(openssl.path, [...args, '-addext', `subjectAltName=IP:${address}`, '-out', cert, '-keyout', key], { stdio: 'ignore' });
      return { cert, key };
    }
    const tlsUrl = ({ url }) => url.replace('nats:', 'tls:');

    test('both ends show certificates, and a server that cannot prove who it is gets nothing', async () => {
      const cwd = folder();
      const [server, client] = [certificate(cwd, 'server', '127.0.0.1'), certificate(cwd, 'client', '127.0.0.2')];
      const tls = ({ cert, key }) => `tls { cert_file: "${cert}", key_file: "${key}", ca_file: "${client.cert}", verify: true }`;
      const cluster = await startCluster([], { config: tls(server) });
      await cluster.startWorker('a', { url: tlsUrl(cluster), flags: ['--ca', server.cert, '--cert', client.cert, '--key', client.key] });
      expect(await sum({ backend: tlsUrl(cluster), nats: { ca: server.cert, ...client } })).toBe(6);

      const [misnamed, plain] = await Promise.all([startCluster([], { config: tls(client) }), startCluster()]);
      const errors = await Promise.all([
        rejection(sum({ backend: tlsUrl(cluster), nats: client })),
        rejection(sum({ backend: tlsUrl(misnamed), nats: { ca: client.cert, ...client } })),
        rejection(sum({ backend: tlsUrl(plain) })),
      ]);
      expect(errors.map(({ message }) => message)).toEqual([/self-signed/, /does not match certificate/, /tls/].map((words) => expect.stringMatching(words)));
    });
  });
});

test.each([`nats://ann:${SECRET}/x@127.0.0.1:0`, `http://ann:${SECRET}@127.0.0.1:0`, `ann:${SECRET}@127.0.0.1:0`, `nats://ann:${SECRET}%@127.0.0.1:0`])(
  'the malformed URL %s is refused without being quoted',
  async (url) => {
    expect(() => createContext({ backend: url })).toThrow(expect.objectContaining({ message: expect.not.stringContaining(SECRET) }));
    const { code, stderr } = await launch(process.execPath, [CLI, 'worker', url]).ended;
    expect([code, stderr]).toEqual([1, expect.stringContaining('must be the URL of one NATS server')]);
    expect(stderr).not.toContain(SECRET);
  },
);
