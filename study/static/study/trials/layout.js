// Positions a trial's images in a row, so that each of their pixels covers whole device pixels.
import { config, protocol } from "./config.js";

// In CSS pixels.
const GAP = 32;
const MARGIN = 12;
const SPACE_ABOVE = 62;
const SPACE_BELOW = 54;

const getViewport = () => ({ width: innerWidth, height: innerHeight });

// Return the scale nearest to config.displayPx, and the fractional scale that fills the viewport.
function computeScales(size, viewport) {
  const ratio = devicePixelRatio;
  const count = protocol.imageCount;
  const maxScaleX = (viewport.width - (count - 1) * GAP - 2 * MARGIN) / count / size.width;
  const maxScaleY = (viewport.height - SPACE_ABOVE - SPACE_BELOW) / size.height;
  return {
    target: Math.max(1, Math.ceil((config.displayPx * ratio) / size.width - 0.5)),
    limit: Math.max(0, Math.min(maxScaleX, maxScaleY) * ratio) + 1e-9,
  };
}

// Return the displayed size of the worst-fitting image as a fraction of config.displayPx. An image
// at its target scale counts as 1, and one that does not fit even at scale 1 counts as 0.
export function computeSizeFraction(viewport = getViewport()) {
  const fractions = config.imageSizes.map((size) => {
    const { target, limit } = computeScales(size, viewport);
    const side = (Math.floor(limit) * Math.max(size.width, size.height)) / devicePixelRatio;
    return limit >= target ? 1 : side / config.displayPx + 1e-9;
  });
  return Math.min(...fractions);
}

// Return the boxes in device pixels. The scale is fractional only if it is below 1, which serves to
// position the answer buttons; no image is drawn at such a scale.
export function computeLayout(size) {
  const ratio = devicePixelRatio;
  const { target, limit } = computeScales(size, getViewport());
  const scale = Math.min(target, Math.floor(limit) || limit);
  const width = scale * size.width;
  const height = scale * size.height;
  const gap = Math.round(GAP * ratio);
  const rowWidth = protocol.imageCount * (width + gap) - gap;
  const left = Math.round((innerWidth * ratio - rowWidth) / 2);
  const lefts = Array.from({ length: protocol.imageCount }, (_, i) => left + i * (width + gap));
  const top = Math.round(((innerHeight + SPACE_ABOVE - SPACE_BELOW) * ratio - height) / 2);
  return { ratio, scale, width, height, top, lefts, right: left + rowWidth };
}

// A canvas is resampled unless its edges are whole numbers in both CSS and device pixels.
export function computeCanvasBox({ ratio, height, top, lefts, right }) {
  const steps = Array.from({ length: 20 }, (_, index) => index + 1);
  const step = steps.find((css) => Math.abs(css * ratio - Math.round(css * ratio)) < 1e-3) ?? 1;
  const roundDown = (device) => Math.floor(device / ratio / step) * step;
  const roundUp = (device) => Math.ceil(device / ratio / step) * step;
  return {
    left: roundDown(lefts[0]),
    top: roundDown(top),
    width: roundUp(right) - roundDown(lefts[0]),
    height: roundUp(top + height) - roundDown(top),
  };
}

// A toolbar that appears is harmless. A changed pixel ratio or a clipped image is not.
export function isFullyVisible({ ratio, height, top, right }) {
  const isInside = right <= innerWidth * ratio && top + height <= innerHeight * ratio;
  return ratio === devicePixelRatio && isInside;
}

export const getPinchScale = () => window.visualViewport?.scale ?? 1;

export const isPinchZoomed = () => Math.abs(getPinchScale() - 1) > 0.005;

// Neither a pinch nor dragging the window to a monitor with another ratio fires the window's
// resize event, so both are forwarded to it.
const dispatchResize = () => dispatchEvent(new Event("resize"));

function watchPixelRatio() {
  const mediaQuery = matchMedia(`(resolution: ${devicePixelRatio}dppx)`);
  const handleChange = () => {
    watchPixelRatio();
    dispatchResize();
  };
  mediaQuery.addEventListener("change", handleChange, { once: true });
}

watchPixelRatio();
window.visualViewport?.addEventListener("resize", dispatchResize);
