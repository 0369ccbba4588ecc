/** For a machine's own `output`: passes on that of the final state which it has reached. */
export const outputOfFinalState = <Output>({ event }: { event: { output: unknown } }): Output => event.output as Output;
