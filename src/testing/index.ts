export { SimulationError } from './failure.ts';
export type { Fault, Schedule } from './schedule.ts';
export { schedules } from './schedules.ts';
export type { SchedulesOptions } from './schedules.ts';
export { shared } from './shared.ts';
export { simulate } from './simulate.ts';
export type { SimulateOptions, Simulation } from './simulate.ts';
export type { Trace } from './trace.ts';
