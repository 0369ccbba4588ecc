// One executor and its two channels. Each keeps its messages in order, as a pipe or a cluster's session does.
import { addCache } from './cache.js';
import { fail } from './model.js';

function channelIn(model) {
  const messages = model.variable([]);
  return {
    get: () => messages.get(),
    send: (message) => messages.set([...messages.get(), message]),
    clear: () => messages.reset(),
    take(at) {
      const message = messages.get()[at];
      messages.set(messages.get().toSpliced(at, 1));
      return message;
    },
  };
}

const isLaunch = ({ type }) => type === 'launch' || type === 'hold';

export function addExecutor(world, index) {
  const { model, bounds, budgets, attempts } = world;
  const executorId = `x${index + 1}`;
  const [toDriver, toExecutor] = [channelIn(model), channelIn(model)];
  /** From its death until the driver has heard of that, and has put a new one in its place. */
  const isDead = model.variable(false);
  const cache = bounds.block ? addCache(world, executorId) : undefined;
  const own = () => [...attempts.values()].filter((attempt) => attempt.isOn(index));
  const slotsInUse = () => own().filter((attempt) => attempt.hasSlot()).length;

  function receive(at) {
    const { attemptId, ...event } = toExecutor.take(at);
    const attempt = attempts.get(attemptId);
    const isAheadOfLaunch = toExecutor.get().some((other) => isLaunch(other) && other.attemptId === attemptId);
    if (!isLaunch(event) && !isAheadOfLaunch && !attempt.isOn(index)) return model.log(() => `${attemptId} has ended already`);
    if (event.type === 'commitAnswer') attempt.onCommitAnswer(event.isAllowed);
    else attempt.receive(index, event);
    if (event.type === 'launch' && slotsInUse() > bounds.slots) fail(`Attempt ${attemptId} runs on ${executorId}, which has no slot for it.`);
  }

  model.step(`${executorId} takes a message`, () => toExecutor.get().length > 0 && receive(0));
  // An executor takes the launches of a batch last.
  model.chance(`${executorId} takes a message ahead of a launch`, () => {
    const at = toExecutor.get().findIndex((message) => !isLaunch(message));
    if (at > 0) receive(at);
  });

  /** What it has sent still arrives, and then the news of its end, unless it was cut off. */
  function end(how) {
    if (isDead.get()) return;
    isDead.set(true);
    for (const attempt of own()) attempt.discard();
    cache?.discard();
    toExecutor.clear();
    if (how === 'cutOff') toDriver.clear();
    toDriver.send({ type: 'lost', how });
  }

  model.chance(`${executorId} crashes`, () => !isDead.get() && budgets.losses() && end('crashed'));
  model.chance(`${executorId} is cut off, with what it had sent`, () => !isDead.get() && budgets.losses() && end('cutOff'));

  return {
    executorId,
    cache,
    toDriver,
    send: (message) => isDead.get() || toExecutor.send(message),
    hasFreeSlot: () => slotsInUse() < bounds.slots,
    remove: () => end('removed'),
    isDead: () => isDead.get(),
    restart: () => isDead.reset(),
    isIdle: () => toDriver.get().length + toExecutor.get().length === 0 && own().length === 0 && (cache?.isIdle() ?? true),
  };
}
