import { createRequire } from 'node:module';

export const { version: VERSION } = createRequire(import.meta.url)('stagelet/package.json') as { version: string };
