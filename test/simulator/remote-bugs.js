// Bugs to plant in the cluster and the S3 commit, in the form of bugs.js.
export const REMOTE_BUGS = {
  'cluster: a repeated envelope is delivered again': [
    ['machines/session.ts', 'event.serial === context.received', 'event.serial <= context.received'],
  ],
  'cluster: a lost envelope goes unnoticed': [
    ['machines/session.ts', 'event.serial === context.received', 'event.serial >= context.received'],
  ],
  'cluster: a second envelope leaves before the first is stored': [
    ['machines/session.ts', "queued: { target: 'backlogged',", "queued: { target: 'sending', reenter: true,"],
  ],
  'cluster: a session blames its peer for the silence of the server': [
    ['machines/session.ts', 'context.silentMs >= context.maxOutageMs', 'context.silentMs >= context.timeoutMs'],
  ],
  'cluster: an idle session sends no heartbeats': [
    ['machines/session.ts', 'context.idleMs >= Math.min(MAX_HEARTBEAT_MS, context.timeoutMs / 4)', 'false'],
  ],
  'cluster: a consumer that starts again skips what came meanwhile': [
    ['src/cluster/durable-queue.ts', 'const known = this.#cursor ??', 'const known ='],
  ],
  'cluster: a consumer that is stuck is not replaced': [
    ['src/cluster/endpoint.ts', 'const isDeaf = sessions.length > 0 &&', 'const isDeaf = false &&'],
  ],
  'cluster: a small batch overtakes one that is being pulled': [
    ['src/cluster/session.ts', 'this.#reading.then(() => this.#read(body))', 'this.#read(body)'],
  ],
  'cluster: the executors of a session that has ended run on': [
    ['src/cluster/worker/hosted-application.ts', 'for (const { link } of executors) link.kill();', ''],
  ],
  'cluster: the scheduler is not told that a worker drains': [
    ['src/cluster/driver/backend.ts', 'listener.onLeaving?.();', ';'],
  ],
  'cluster: an executor whose kill was not confirmed in time exits twice': [
    ['src/cluster/driver/backend.ts', "this.#onExecutorExit(member, executorId, 'was stopped', false)", "member.executors.has(executorId) && listener.onExit('was stopped')"],
  ],
  "cluster: the worker's requests to an executor share their ids with the driver's": [
    ['src/cluster/worker/hosted-executor.ts', "message.type === 'request' ? mirrored(message) : message", 'message'],
  ],
  'cluster: map output on a worker that has gone is read as empty': [
    ['src/shuffle/remote-buckets.ts', '{ slices: request.slices });', '{ slices: request.slices }).catch(() => ({ lengths: request.slices.map(() => []) }));'],
  ],
  'cluster: the files of an executor that has exited stay on its worker': [
    ['src/cluster/worker/hosted-executor.ts', 'this.#disk.remove(this.#folder).then(onEnded, onEnded);', 'onEnded();'],
  ],
  'S3: a save commits beside the marker of another': [
    ['src/output/markers.ts', 'id !== own.id && !dead.has(id)', 'false'],
  ],
  'S3: a commit that is undone leaves its new parts': [
    ['src/output/in-place.ts', 'await this.#folder.removeAll(this.#added);', ''],
  ],
  'S3: a commit that is undone does not put _SUCCESS back': [
    ['src/output/in-place.ts', 'if (this.#hadSuccess) await this.#folder.putSuccess();', ''],
  ],
};
