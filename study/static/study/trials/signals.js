// Cancellable waiting. Every function here rejects with CancelledError once its signal is aborted.

export class CancelledError extends Error {}

// Call subscribe(resolve, options), and return the resolved value. Event listeners that are added
// with `options` are removed afterwards.
export async function waitFor(signal, subscribe) {
  const listeners = createChildController(signal);
  const value = await new Promise((resolve) => {
    if (signal.aborted) return resolve();
    listeners.signal.addEventListener("abort", resolve);
    subscribe(resolve, { signal: listeners.signal });
  });
  listeners.abort();
  if (signal.aborted) throw new CancelledError();
  return value;
}

export async function waitForPromise(promise, signal) {
  await waitFor(signal, (resolve) => promise.then(resolve, resolve));
  return promise;
}

export function sleep(durationMs, signal) {
  return waitFor(signal, (resolve) => setTimeout(resolve, durationMs));
}

// Return a controller that is also aborted when `parentSignal` is.
export function createChildController(parentSignal) {
  const child = new AbortController();
  if (parentSignal.aborted) child.abort();
  else parentSignal.addEventListener("abort", () => child.abort(), { signal: child.signal });
  return child;
}

export function ignoreCancellation(error) {
  if (!(error instanceof CancelledError)) throw error;
}
