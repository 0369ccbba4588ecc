import type { ActorHost } from '../actors/actor-host.ts';
import type { Ports } from '../ports/index.ts';
import type { ToDriver } from '../protocol/messages.ts';
import type { Settings } from '../protocol/settings.ts';
import type { MapOutputs } from '../shuffle/map-outputs.ts';
import type { BlockManager } from '../storage/block-manager.ts';
import type { DriverClient } from '../storage/peers.ts';
import type { Scratch } from '../storage/scratch.ts';
import type { CodeStore } from './code-store.ts';
import type { Setup } from './setup.ts';
import type { Ambient, ExecutorMetrics } from './task-context.ts';

/** What an executor lends to its attempts. */
export interface ExecutorServices {
  readonly executorId: string;
  readonly settings: Settings;
  readonly ports: Ports;
  readonly actors: ActorHost;
  readonly driver: DriverClient;
  readonly scratch: Scratch;
  readonly blocks: BlockManager;
  readonly mapOutputs: MapOutputs;
  readonly code: CodeStore;
  readonly setup: Setup;
  readonly lasting: Ambient['lasting'];
  metrics(): ExecutorMetrics;
  /** Queues a message for the driver. Those of one turn of the event loop go together. */
  send(message: ToDriver): void;
  /** Once its result has been awaited, the driver gets the message whatever this thread goes on to do. */
  sendNow(message: ToDriver): unknown;
}
