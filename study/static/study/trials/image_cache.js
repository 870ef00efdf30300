// The images of the next trials, fetched and decoded ahead.
import { config } from "./config.js";
import { fetchTrialImages } from "./network.js";
import { waitForPromise } from "./signals.js";

export class ImageCache {
  #signal;
  #imagesByPosition = new Map();
  #nextPosition = 0;
  #lastFetch = Promise.resolve();

  // Fetching stops when `signal` is aborted.
  constructor(signal) {
    this.#signal = signal;
  }

  // Fetch one trial at a time, so that on a slow connection the next trial's images arrive first.
  prefetchImages({ doneCount, plannedCount }) {
    const end = Math.min(doneCount + config.lookahead, plannedCount);
    for (let position = Math.max(this.#nextPosition, doneCount); position < end; position++) {
      const images = this.#lastFetch.then(() => fetchTrialImages(position, this.#signal));
      this.#imagesByPosition.set(position, images);
      this.#lastFetch = images.catch(() => {});
      this.#nextPosition = position + 1;
    }
  }

  isIssued(position) {
    return position < this.#nextPosition;
  }

  // Remove the trial's images from the cache and return them. A second call fetches them again.
  takeImages(position, signal) {
    const images = this.#imagesByPosition.get(position) ?? fetchTrialImages(position, this.#signal);
    this.#imagesByPosition.delete(position);
    return waitForPromise(images, signal);
  }
}
