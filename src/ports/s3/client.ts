import { createHash } from 'node:crypto';
import { type GetObjectCommandOutput, S3Client } from '@aws-sdk/client-s3';
import { StoreError } from '../store.ts';
import { type Circumstances, explain } from './errors.ts';
import { type Address, addressOf, isInDirectoryBucket } from './requests.ts';

/** A request that makes no progress for this long is dropped. The client then tries it again. */
const SILENCE_MS = 20_000;

/** Bytes to store. Object Lock refuses them without a checksum, and MD5 is the one that every store knows. */
export function bodyFor(path: string, Body: Buffer): { Body: Buffer; ContentMD5?: string } {
  return isInDirectoryBucket(path) ? { Body } : { Body, ContentMD5: createHash('md5').update(Body).digest('base64') };
}

/** The body of an object, once `gatherBodies` has read it. */
export type Gathered = GetObjectCommandOutput & { bytes: Uint8Array };

/** Reads each body inside the client's loop of retries, so that a download which breaks off is tried again too. */
function gatherBodies(client: S3Client): void {
  client.middlewareStack.add(
    (next) => async (args) => {
      const result = await next(args);
      const output = result.output as Gathered;
      if (output.Body) output.bytes = await output.Body.transformToByteArray();
      return result;
    },
    { step: 'finalizeRequest', priority: 'low' },
  );
}

interface Connection {
  readonly client: S3Client;
  /** Absent for AWS itself. */
  readonly endpoint: string | undefined;
}

async function connect(silenceMs: number): Promise<Connection> {
  const { config } = new S3Client();
  const endpoint = await config.serviceConfiguredEndpoint?.();
  const client = new S3Client({
    // Other stores mostly have no regions, and AWS redirects to the right one.
    region: await config.region().catch(() => 'us-east-1'),
    followRegionRedirects: true,
    // Other stores seldom have a host name for each bucket, and not all know the newer checksums: see `bodyFor`.
    forcePathStyle: endpoint !== undefined,
    requestChecksumCalculation: 'WHEN_REQUIRED',
    responseChecksumValidation: 'WHEN_REQUIRED',
    expectContinueHeader: false,
    requestHandler: { connectionTimeout: silenceMs, socketTimeout: silenceMs },
  });
  gatherBodies(client);
  return { client, endpoint };
}

/** This process's way to S3, as its own environment and AWS config files describe it. */
export class Gateway {
  readonly #silenceMs: number;
  #current: { settings: string; connection: Promise<Connection> } | undefined;

  constructor(silenceMs = SILENCE_MS) {
    this.#silenceMs = silenceMs;
  }

  /** Makes a request, and explains its failure. One that `signal` cuts short fails with the signal's reason. */
  async request<T>(
    verb: Circumstances['verb'],
    path: string,
    send: (client: S3Client, address: Address) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    const circumstances: Circumstances = { verb, path, silenceMs: this.#silenceMs };
    try {
      const { client, endpoint } = await this.#connection();
      circumstances.endpoint = endpoint;
      const { accessKeyId, secretAccessKey, sessionToken } = await this.#credentialsOf(client);
      circumstances.secrets = [accessKeyId, secretAccessKey, sessionToken];
      return await send(client, addressOf(path));
    } catch (error) {
      signal?.throwIfAborted();
      throw error instanceof StoreError ? error : explain(error as Error, circumstances);
    }
  }

  /** A program may change its variables between jobs, and a client reads them only once. */
  #connection(): Promise<Connection> {
    // Without this, every executor would print the client's notice about future versions of Node.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';
    const names = Object.keys(process.env).filter((name) => name.startsWith('AWS_'));
    const settings = JSON.stringify(names.map((name) => [name, process.env[name]]));
    if (this.#current?.settings !== settings) this.#current = { settings, connection: connect(this.#silenceMs) };
    return this.#current.connection;
  }

  /** Credentials may come from a program or a service, for which the client would wait for ever. */
  #credentialsOf({ config }: S3Client): ReturnType<typeof config.credentials> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#current = undefined;
        reject(Object.assign(new Error(), { name: 'CredentialsTimeout' }));
      }, 3 * this.#silenceMs);
      void config
        .credentials()
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    });
  }
}
