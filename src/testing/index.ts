// The simulator runs the shipped engine in one thread, on a virtual clock, with faults taken from a schedule. Start with
// simulate.ts. simulator.ts drives a run, faults.ts disturbs it, and checks/ holds the invariants.

export { SimulationError } from './failure.ts';
export type { Fault, Schedule } from './schedule.ts';
export { schedules, type SchedulesOptions } from './schedules.ts';
export { shared } from './shared.ts';
export { simulate, type SimulateOptions, type Simulation } from './simulate.ts';
export type { Trace } from './trace.ts';
