// Shows images for an exact number of frames, and measures how long they were on screen.
// What is drawn in one frame is displayed in the next, and the same holds for clearing it.
import { FrameClock } from "./clock.js";
import { clearCanvas, drawImages, setPhase } from "./stage.js";

export class FramePlayer {
  clock = new FrameClock();
  // The result of applyLayout, and the time of the first frame that displayed the images.
  layout = null;
  onset = null;

  #signal;
  #lastFrameTime = 0;
  #longestFrameMs = 0;

  constructor(signal) {
    this.#signal = signal;
  }

  async showImages(images) {
    await this.clock.waitForFrame(this.#signal);
    drawImages(images, this.layout);
    setPhase("exposure");
    this.onset = await this.clock.waitForFrame(this.#signal);
    this.#lastFrameTime = this.onset;
  }

  // Return in the frame in which hideImages gives an exposure of durationMs, or once shouldStop().
  async waitForDuration(durationMs, shouldStop) {
    const deadline = this.onset + durationMs - 1.5 * this.clock.frameMs;
    while (!shouldStop() && this.#lastFrameTime < deadline) await this.#advanceFrame();
  }

  async hideImages() {
    clearCanvas();
    await this.#advanceFrame();
    const exposureMs = this.#lastFrameTime - this.onset;
    return { exposure_ms: exposureMs, longest_frame_ms: this.#longestFrameMs };
  }

  async #advanceFrame() {
    const frameTime = await this.clock.waitForFrame(this.#signal);
    this.#longestFrameMs = Math.max(this.#longestFrameMs, frameTime - this.#lastFrameTime);
    this.#lastFrameTime = Math.max(this.#lastFrameTime, frameTime);
  }
}
