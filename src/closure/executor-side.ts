// The part of this folder that an executor needs. Unlike index.ts, it loads neither the parser nor the inspector.
export { mapStack } from './capture/stack.ts';
export { ClosureError } from './errors.ts';
export { addImportedModules, fileOfImported, type ImportedModule } from './imported-modules.ts';
export { registerIntrinsics } from '../serializer/intrinsics.ts';
export { loadModule, useWorkerPackages } from './modules.ts';
export { type PackageQuery, PackageVersions } from './package-versions.ts';
export * from './serialized-closure.ts';
export { isSandboxed } from './realm.ts';
export { prepare } from './rebuild.ts';
export { STAYS, type StaysReason } from '../serializer/graph-writer.ts';
export { createRequire } from './require.ts';
export { adoptVitestRoot, vitestRoot } from './vitest.ts';
