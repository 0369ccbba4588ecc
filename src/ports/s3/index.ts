// `ObjectStore` on the AWS SDK, loaded at the first `s3://` path. Start at `requests.ts`, which lists what is asked of a
// store. `sdk.ts` and `client.ts` send those requests, and the other files know nothing of the SDK.

import { Gateway } from './client.ts';
import { storeOn } from './object-store.ts';
import { requestsOn } from './sdk.ts';

export const s3Store = storeOn(requestsOn(new Gateway()));
