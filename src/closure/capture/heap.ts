export { scopeNumbers } from './scope-identity.ts';
