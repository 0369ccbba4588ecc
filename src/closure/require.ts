import { Module } from 'node:module';

/** Node's own function. Where it is imported by name, webpack replaces each call with its result or with `undefined`. */
export const createRequire = (from: string): NodeJS.Require => Module.createRequire(from);
