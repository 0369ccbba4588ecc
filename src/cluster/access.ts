import { BlockList, isIPv6 } from 'node:net';
import { resolve } from 'node:path';

/** Files with which to reach a NATS server. Each defaults to a variable: `NATS_CREDS`, `NATS_CA`, `NATS_CERT`, `NATS_KEY`. */
export interface NatsOptions {
  /** A credentials file, with a user's JWT and seed. */
  readonly creds?: string;
  /** The certificate of the authority that signed the server's. */
  readonly ca?: string;
  /** A client certificate, for a server that asks for one. */
  readonly cert?: string;
  /** The client certificate's private key. */
  readonly key?: string;
}

/** Where a server is, and how to get in. Only `address` may be shown. */
export interface Access extends NatsOptions {
  /** The URL without its secrets. */
  readonly address: string;
  readonly hostname: string;
  readonly port: number;
  readonly needsTls: boolean;
  readonly user?: string;
  readonly pass?: string;
  readonly token?: string;
}

export const SECRET_VARIABLES = ['NATS_USER', 'NATS_PASSWORD', 'NATS_TOKEN', 'NATS_CREDS', 'NATS_KEY'];

const DEFAULT_PORT = 4222;

/** Whether it is meant as a URL, well formed or not. If so, it may hold a password and is never quoted. */
export const looksLikeUrl = (text: unknown): text is string => typeof text === 'string' && /[:@]/.test(text);

/** `what` starts the sentence of an error, as in `The option 'backend'`. */
export function accessOf(what: string, text: string, files: NatsOptions = {}): Access {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  const login = url && decoded(url.username, url.password);
  const isPlain = url && ['', '/'].includes(url.pathname + url.search + url.hash) && /^[^,]+$/.test(url.hostname);
  if (!login || !isPlain || !['nats:', 'tls:'].includes(url.protocol)) {
    throw new TypeError(
      `${what} must be the URL of one NATS server, such as nats://host:4222 or tls://user:password@host:4222, with ` +
        'marks in the password percent-encoded. It is not shown here, since it may hold a secret.',
    );
  }
  const variable = (name: string): string | undefined => process.env[`NATS_${name.toUpperCase()}`] || undefined;
  const [creds, ca, cert, key] = (['creds', 'ca', 'cert', 'key'] as const).map((name) => {
    const path = files[name] ?? variable(name);
    return path && resolve(path);
  });
  if (!cert !== !key) throw new TypeError('A NATS client certificate and its key must be given together.');
  const [user, pass] = login;
  const port = Number(url.port || DEFAULT_PORT);
  return {
    address: `${url.protocol}//${url.hostname}:${port}`,
    hostname: url.hostname.replace(/^\[|\]$/g, ''),
    port,
    needsTls: url.protocol === 'tls:' || Boolean(ca ?? cert),
    creds,
    ca,
    cert,
    key,
    // A name without a password is a token, as for NATS's own tools.
    ...(pass ? { user, pass } : user ? { token: user } : loginFrom(variable)),
  };
}

function loginFrom(variable: (name: string) => string | undefined): Pick<Access, 'user' | 'pass' | 'token'> {
  return variable('user') ? { user: variable('user'), pass: variable('password') } : { token: variable('token') };
}

function decoded(...parts: string[]): string[] | undefined {
  try {
    return parts.map(decodeURIComponent);
  } catch {
    return undefined;
  }
}

export const hasCredentials = ({ user, token, creds, cert }: Access): boolean =>
  Boolean(user ?? token ?? creds ?? cert);

export function isLoopback({ hostname }: Pick<Access, 'hostname'>): boolean {
  const loopback = new BlockList();
  loopback.addSubnet('127.0.0.0', 8);
  loopback.addAddress('::1', 'ipv6');
  return hostname === 'localhost' || loopback.check(hostname, isIPv6(hostname) ? 'ipv6' : 'ipv4');
}
