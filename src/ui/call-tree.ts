import type { LoggedCall } from './log.ts';

export const functionKeyOf = ({ name, file, line, column }: LoggedCall): string => `${file}:${line}:${column}:${name}`;

/** Adds up trees of calls that begin at the same function. */
export function mergeCalls(calls: readonly LoggedCall[]): LoggedCall {
  const callees = new Map<string, LoggedCall[]>();
  for (const child of calls.flatMap(({ children }) => children)) {
    const key = functionKeyOf(child);
    callees.set(key, [...(callees.get(key) ?? []), child]);
  }
  const selfMs = calls.reduce((sum, call) => sum + call.selfMs, 0);
  return { ...calls[0]!, selfMs: Math.round(selfMs * 100) / 100, children: [...callees.values()].map(mergeCalls) };
}
