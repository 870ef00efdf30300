// The time of each animation frame. Privacy modes round timestamps to as much as 100 ms, so that
// several frames share one tick of the clock. Those are timed by counting frames since the tick.
import { waitFor } from "./signals.js";

const MAX_FRAMES_PER_TICK = 300;
// The first tick is seen only in part, and an interval needs two more.
const MIN_TICK_COUNT = 3;

export class FrameClock {
  frameMs = 0;
  // The latest timestamp as the browser reported it, comparable with an event's timeStamp.
  tickTime = null;

  #framesSinceTick = 0;

  async waitForFrame(signal) {
    const timestamp = await waitFor(signal, (resolve) => requestAnimationFrame(resolve));
    this.#framesSinceTick = timestamp === this.tickTime ? this.#framesSinceTick + 1 : 0;
    this.tickTime = timestamp;
    if (this.#framesSinceTick > MAX_FRAMES_PER_TICK) {
      throw new Error(`the frame timestamp stayed ${timestamp} for ${MAX_FRAMES_PER_TICK} frames`);
    }
    return timestamp + this.#framesSinceTick * this.frameMs;
  }

  // Measure frameMs for at least durationMs.
  async calibrate(durationMs, signal) {
    const ticks = [];
    for (let frameIndex = 0; ; frameIndex++) {
      await this.waitForFrame(signal);
      if (this.#framesSinceTick > 0) continue;
      ticks.push({ frameIndex, time: this.tickTime });
      if (ticks.length >= MIN_TICK_COUNT && this.tickTime - ticks[0].time >= durationMs) break;
    }
    this.frameMs = estimateFrameInterval(ticks.slice(1));
  }
}

function estimateFrameInterval(ticks) {
  const first = ticks[0];
  const last = ticks[ticks.length - 1];
  const frameCount = last.frameIndex - first.frameIndex;
  if (frameCount >= ticks.length) return (last.time - first.time) / frameCount;
  // With a tick for every frame, the median also ignores dropped frames.
  const gaps = ticks.slice(1).map((tick, index) => tick.time - ticks[index].time);
  return gaps.sort((a, b) => a - b)[gaps.length >> 1];
}
