import { setTimeout as sleep } from 'node:timers/promises';
import { connect, errors, type NatsConnection } from '@nats-io/transport-node';
import { nanoid } from 'nanoid';
import { messageOf } from '../../protocol/errors.ts';
import { type Access, hasCredentials, isLoopback } from '../access.ts';
import { SUBJECTS } from '../contract.ts';
import { ServerProblem } from '../transport.ts';
import { routeTo } from './nats.ts';

// Whoever can publish to a worker can run code on its machine, so a worker looks at who that is before it takes work.

/** The time for a message to cross from one server of a NATS cluster to another. */
const CROSSING_MS = 500;

export interface ExposurePolicy {
  readonly access: Access;
  readonly allowUnauthenticated: boolean;
  log(message: string): void;
}

/** Throws if the server is certain to be unsafe, without connecting to it. */
export function checkCredentials({ access, allowUnauthenticated }: ExposurePolicy): void {
  if (allowUnauthenticated || isLoopback(access) || hasCredentials(access)) return;
  throw unsafe(access, 'no credentials were given');
}

/** Rejects if the server is unsafe, or with a `ServerProblem` if that cannot be found out now. */
export async function checkExposure(policy: ExposurePolicy, nats: NatsConnection): Promise<void> {
  const { access, allowUnauthenticated, log } = policy;
  // Reaching a server by loopback does not mean that others cannot, as `nats-server` listens everywhere by default.
  const { host = '' } = nats.info ?? {};
  if (allowUnauthenticated || (isLoopback(access) && isLoopback({ hostname: host }))) return;
  if (hasCredentials(access) && !(await isReachedAnonymously(access, nats))) return;
  if (!isLoopback(access)) throw unsafe(access, 'it lets clients in without credentials');
  log(
    `Warning: the NATS server listens on ${host} and has no login. Whoever can reach it can run code on this ` +
      'machine. Start it with -a 127.0.0.1, or set up a login.',
  );
}

/**
 * Connects once more, with no credentials, and sends the worker a message. What a server says of itself is not enough:
 * one with `no_auth_user`, or with only a `$SYS` account, says `auth_required` and admits everybody. Nor is it enough to
 * be admitted, since guests may be kept to another account.
 */
async function isReachedAnonymously(access: Access, nats: NatsConnection): Promise<boolean> {
  const { tls_required: needsTls = false, tls_verify: needsCertificate } = nats.info ?? {};
  if (needsTls && needsCertificate) return false;
  const subject = SUBJECTS.join(nanoid());
  try {
    const inbox = nats.subscribe(subject, { callback: () => {} });
    try {
      await nats.flush();
      await publishAnonymously({ ...access, needsTls, cert: undefined, key: undefined }, subject);
      await nats.flush();
      if (inbox.getReceived() === 0) await sleep(CROSSING_MS);
      return inbox.getReceived() > 0;
    } finally {
      inbox.unsubscribe();
    }
  } catch (error) {
    if (error instanceof errors.AuthorizationError) return false;
    throw new ServerProblem(access.address, `could not be tried without credentials (${messageOf(error)})`, false);
  }
}

async function publishAnonymously(access: Access, subject: string): Promise<void> {
  const route = routeTo(access);
  // With `null`, the client declines TLS that is only offered, as a client with no certificate would.
  const options = { ...route, tls: route.tls ?? null, reconnect: false, ignoreClusterUpdates: true };
  const guest = await connect({ name: 'stagelet worker, checking that a login is needed', ...options });
  try {
    guest.publish(subject);
    await guest.flush();
  } finally {
    await guest.close();
  }
}

function unsafe({ address }: Access, why: string): Error {
  return new Error(
    `Refusing the NATS server at ${address}, because it is beyond loopback and ${why}. Whoever can publish there ` +
      'could run code on this machine. Set up a login, or pass --allow-unauthenticated on a network that you trust.',
  );
}
