// Files to records and back. This folder knows nothing of tasks: the driver asks a format to plan splits, and an
// executor asks it to read one split or to write one part file. Start at `contract.ts`, which says what a format does,
// and then `formats/json-lines`, the smallest. `lines/` holds what the formats of text share.

export type { BadRecord, FolderColumns, FolderPicker, Pruning } from './contract.ts';
export { DataError } from './errors.ts';
export { absentFields, type FieldPath, noteFields } from './fields.ts';
export * from './formats/index.ts';
export { folderColumnsOf, folderOfRecord, type HiveReadOptions, type HiveSaveOptions } from './hive.ts';
