// Every request is idempotent, so each is retried for as long as the server is unreachable.
import { protocol } from "./config.js";
import { CancelledError, createChildController, sleep } from "./signals.js";
import { savedState } from "./storage.js";

const MAX_RETRY_DELAY_MS = 4000;
const JSON_TIMEOUT_MS = 15_000;
const IMAGE_TIMEOUT_MS = 60_000;
// Limits the attempts whose response is an internal error or cannot be decoded.
const MAX_BAD_RESPONSES = 4;

const failingRequests = new Set();

function isTransient(status) {
  return status > 500 || status === 408 || status === 429;
}

function sendRequest(path, body, options) {
  return fetch(path, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: savedState.token ? { Authorization: `Bearer ${savedState.token}` } : {},
    credentials: "omit",
    cache: "no-store",
    ...options,
  });
}

// Return the response's status and content, or null if none arrived within timeoutMs.
async function attemptRequest(path, body, timeoutMs, signal) {
  const attempt = createChildController(signal);
  const timer = setTimeout(() => attempt.abort(), timeoutMs);
  try {
    const response = await sendRequest(path, body, { signal: attempt.signal });
    return { status: response.status, content: await response.arrayBuffer() };
  } catch {
    return null;
  } finally {
    clearTimeout(timer);
    attempt.abort();
  }
}

async function sendWithRetries({ path, buildBody, decode, timeoutMs }, signal) {
  const requestId = Symbol();
  let badResponseCount = 0;
  try {
    for (let delayMs = 250; ; delayMs = Math.min(2 * delayMs, MAX_RETRY_DELAY_MS)) {
      const response = await attemptRequest(path, buildBody?.(), timeoutMs, signal);
      if (signal.aborted) throw new CancelledError();
      if (!response || isTransient(response.status)) {
        failingRequests.add(requestId);
        showConnectionStatus();
      } else {
        const { status, content } = response;
        const value = status === 200 && (await decode(content).catch(() => null));
        if (signal.aborted) throw new CancelledError();
        if (value) return value;
        badResponseCount += 1;
        if ((status >= 400 && status < 500) || badResponseCount === MAX_BAD_RESPONSES) {
          throw new Error(`${path}: unusable response with status ${status}`);
        }
      }
      await sleep(delayMs * (0.5 + Math.random()), signal);
    }
  } finally {
    failingRequests.delete(requestId);
    showConnectionStatus();
  }
}

function showConnectionStatus() {
  document.getElementById("offline").hidden = failingRequests.size === 0;
}

// buildBody is called for each attempt, so that a retry carries the answers recorded meanwhile.
export function postJson(path, buildBody, signal) {
  const decode = async (content) => JSON.parse(new TextDecoder().decode(content));
  return sendWithRetries({ path, buildBody, decode, timeoutMs: JSON_TIMEOUT_MS }, signal);
}

// Send one attempt that outlives the page.
export function postOnce(path, body) {
  sendRequest(path, body, { keepalive: true }).catch(() => {});
}

export async function decodePng(content) {
  const blob = new Blob([content], { type: "image/png" });
  return createImageBitmap(blob, { colorSpaceConversion: "none" });
}

export function fetchImage(path, buildBody, signal) {
  const request = { path, buildBody, decode: decodePng, timeoutMs: IMAGE_TIMEOUT_MS };
  return sendWithRetries(request, signal);
}

// The response holds protocol.imageCount PNGs, padded to equal length.
export function fetchTrialImages(position, signal) {
  const path = `trials/${position}`;
  const decode = (content) => {
    const size = content.byteLength / protocol.imageCount;
    const decodeImage = (_, index) => decodePng(content.slice(index * size, (index + 1) * size));
    return Promise.all(Array.from({ length: protocol.imageCount }, decodeImage));
  };
  return sendWithRetries({ path, decode, timeoutMs: IMAGE_TIMEOUT_MS }, signal);
}
