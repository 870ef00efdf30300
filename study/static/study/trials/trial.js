// What all protocols' trials share: the fixation cross, interruptions and the recorded fields.
import { config, protocol } from "./config.js";
import { isDisplayUsable } from "./display.js";
import { FramePlayer } from "./frame_player.js";
import { isFullyVisible, isPinchZoomed } from "./layout.js";
import { ResponseCollector } from "./response_collector.js";
import { CancelledError, createChildController } from "./signals.js";
import { applyLayout, clearCanvas, setPhase, showStage } from "./stage.js";

export const FIXATION_MS = 500;
// A frame longer than this that also extends the exposure by as much invalidates the trial.
const STALL_THRESHOLD_MS = 250;

// Return the fields of study/protocols/recorded_fields.py, or null if the images never appeared
// and the trial can start again. onShowing is called one frame before they are drawn.
export async function runTrial(images, onShowing, signal) {
  // A hidden tab gets no frames, so an interruption must also end the wait for one.
  const timing = createChildController(signal);
  const player = new FramePlayer(timing.signal);
  const collector = new ResponseCollector(signal);
  let interruption = "";
  const interruptTrial = (cause) => {
    clearCanvas();
    interruption = cause;
    timing.abort();
  };
  const handleResize = () => {
    if (isPinchZoomed()) interruptTrial("zoomed");
    else if (player.layout && !isFullyVisible(player.layout)) interruptTrial("resized");
  };
  const options = { signal: timing.signal };
  addEventListener("resize", handleResize, options);
  document.addEventListener("visibilitychange", () => interruptTrial("hidden"), options);

  try {
    setPhase("fixation");
    showStage(images[0]);
    await player.clock.calibrate(FIXATION_MS, timing.signal);
    if (!isDisplayUsable()) return null;
    player.layout = applyLayout();
    onShowing();
    const timings = await protocol.presentImages(images, player, collector);
    timing.abort();
    const fields = { ...timings, ...describeDisplay(player.layout) };
    if (isStalled(timings)) return { ...fields, interruption: "stalled" };
    applyLayout();
    return { ...fields, ...(await collector.collectAnswer(player.clock.tickTime)) };
  } catch (error) {
    if (signal.aborted || !(error instanceof CancelledError)) throw error;
    if (!player.layout) return null;
    const exposureMs = player.onset === null ? 0 : Math.max(0, performance.now() - player.onset);
    return { interruption, exposure_ms: exposureMs, ...describeDisplay(player.layout) };
  } finally {
    timing.abort();
    clearCanvas();
    setPhase("waiting");
  }
}

function isStalled(timings) {
  const overrunMs = timings.exposure_ms - config.exposureMs;
  return timings.longest_frame_ms > STALL_THRESHOLD_MS && overrunMs > STALL_THRESHOLD_MS;
}

function describeDisplay({ scale, ratio }) {
  return { scale, device_pixel_ratio: ratio };
}
