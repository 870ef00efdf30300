// Whether the window can show the images, and the advice that can help if it cannot.
import { computeSizeFraction, getPinchScale, isPinchZoomed } from "./layout.js";
import { getElement, onButtonPressed, showScreen, showVariants } from "./screens.js";
import { waitFor } from "./signals.js";

// Fractions of config.displayPx. Between the two, a computer's user is asked before going on.
// A touch screen's CSS pixels are physically smaller, so it gets no such fallback.
const MIN_SIZE_FRACTION = 0.7;
const MIN_FALLBACK_SIZE_FRACTION = 0.4;

let isFallbackAccepted = false;

const isTouchDevice = () => matchMedia("(pointer: coarse)").matches;

const isLargeEnough = (viewport) => computeSizeFraction(viewport) >= MIN_SIZE_FRACTION;

const isFallbackPossible = () =>
  !isTouchDevice() && !isPinchZoomed() && computeSizeFraction() >= MIN_FALLBACK_SIZE_FRACTION;

export function isDisplayUsable() {
  return (isLargeEnough() && !isPinchZoomed()) || (isFallbackAccepted && isFallbackPossible());
}

// Return the screen's size as the device is held, which iOS does not report by itself.
function getScreenSize() {
  const shortSide = Math.min(screen.width, screen.height);
  const longSide = Math.max(screen.width, screen.height);
  if (innerWidth > innerHeight) return { width: longSide, height: shortSide };
  return { width: shortSide, height: longSide };
}

function selectAdvice() {
  if (isPinchZoomed() && getPinchScale() > 1) return "zoomed";
  if (!isTouchDevice()) return "small_screen";
  const { width, height } = getScreenSize();
  const toolbarHeight = Math.max(0, height - innerHeight);
  if (isLargeEnough({ width, height: innerHeight }) && !isPinchZoomed()) return "small_screen";
  const rotated = { width: height, height: width - toolbarHeight };
  return isLargeEnough(rotated) ? "turn_device" : "small_device";
}

function canFullScreenHelp() {
  if (!document.fullscreenEnabled || document.fullscreenElement || isPinchZoomed()) return false;
  return !isTouchDevice() || isLargeEnough(getScreenSize());
}

// Wait until the display is usable. Return false if the participant gives up.
export async function waitForUsableDisplay(signal) {
  while (!isDisplayUsable()) {
    const section = getElement("small_screen");
    const fullScreen = canFullScreenHelp() && "full_screen";
    showVariants(section, selectAdvice(), fullScreen, isFallbackPossible() && "smaller_images");
    showScreen("small_screen");
    const action = await waitFor(signal, (resolve, options) => {
      addEventListener("resize", resolve, options);
      onButtonPressed(section, resolve, options);
    });
    if (action === "give_up") return false;
    if (action === "smaller_images") isFallbackAccepted = true;
    if (action === "full_screen") document.documentElement.requestFullscreen().catch(() => {});
  }
  return true;
}
