import type { ObjectStore } from '../ports/index.ts';
import { messageOf } from '../protocol/errors.ts';
import type { Receipt } from '../protocol/plan.ts';
import type { Destination, PrepareOutput } from './contract.ts';
import { InPlaceCommit } from './in-place.ts';
import { Uploads } from './uploads.ts';

function checkPath({ path, mode }: Destination): void {
  const names = path.split('/').slice(3);
  // Some stores resolve these and others keep them, so they could name a folder that was not meant.
  if (names.some((name) => ['', '.', '..'].includes(name)))
    throw new Error(`Cannot write ${path}: it has //, . or .. in it. Spell the folder out.`);
  if (mode === 'overwrite' && names.length === 0)
    throw new Error(`${path} is a whole bucket, so it is never replaced. Name a folder inside it.`);
}

/** A store that keeps real folders drops an object to make a folder of its name, and no undoing brings it back. */
async function refuseObjectsOnTheWay(store: ObjectStore, { path }: Destination): Promise<void> {
  const names = path.split('/');
  for (let length = 4; length <= names.length; length++) {
    const folder = names.slice(0, length).join('/');
    if (!(await store.hasData(folder))) continue;
    throw new Error(`Cannot write ${path}: ${folder} is an object, not a folder. Remove it, or choose another path.`);
  }
}

/** S3 cannot rename. Attempts fill uploads, which no reader sees, and the driver completes those of the winners. */
export const prepareS3Output: PrepareOutput = async (scheduler, run, destination) => {
  const { ports } = scheduler;
  const { path } = destination;
  checkPath(destination);
  const store = await ports.storeFor(path);
  const commit = new InPlaceCommit(store, ports, run, destination);
  await scheduler.holding(() =>
    run.unlessCancelled(commit.prepare().then(() => refuseObjectsOnTheWay(store, destination))),
  );

  return (extension, stageParts) =>
    scheduler.holding(async () => {
      const uploads = new Uploads(store);
      try {
        const receipts = await stageParts({ kind: 'upload', path }, (partition, folder) =>
          uploads.begin(commit.pathOf({ partition, folder }, extension)),
        );
        const place = (receipt: Receipt): Promise<void> => uploads.complete(receipt);
        await commit.commit({ receipts, extension, place, withdraw: () => uploads.abortTheRest() });
      } finally {
        await uploads.abortTheRest().catch((error: unknown) => {
          ports.warn(`Unfinished uploads remain under ${path}, where they take up space. ${messageOf(error)}`);
        });
      }
    });
};
