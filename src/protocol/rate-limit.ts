// How executors share the `rateLimit` of `mapAsync`. The driver has `limit` permits, and each call needs one. An executor
// gives its permit back after the call has started, and the driver lets it rest for `intervalMs` before granting it
// again. So no two clocks are compared, and a late message can only lower the rate.

import type { RateLimit } from '../plan/operators/partitions.ts';

export interface PermitRequest {
  readonly rateLimit: RateLimit;
  /** The longest that the request and its answer may spend on their way, together. A later permit goes unused. */
  readonly leaseMs: number;
}

export interface Permit {
  /** How long the request waited at the driver, which does not count against the lease. */
  readonly queuedMs: number;
}

export interface PermitReturn {
  readonly rateLimitId: string;
  readonly isUsed: boolean;
}

/** The lease of a first request. It bounds how late an executor that was given up for lost can still start a call. */
export const LEASE_MS = 2000;

/** The part of an interval that may be given up so that calls also arrive at their server within the limit. */
export const MARGIN = 0.1;
