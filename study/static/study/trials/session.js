// The data that the states of this page load share.
import { accessToken, config } from "./config.js";
import { savedState } from "./storage.js";

export const session = {
  // The server's response to `enter`, `join` or `withdraw`.
  run: {},
  exit: null,
  visit: null,
  imageCache: null,
  // The current trial, and its images once they are loaded.
  position: 0,
  images: null,
  // The latest answer.
  answer: null,
  // The screen to show before the current trial, if any.
  pauseScreen: "",
  colourCheckDigits: "",
};

export function buildEnrolmentRequest(fields = {}) {
  return {
    query: config.query,
    key: savedState.key,
    withdrawal_secret: savedState.withdrawalSecret,
    study_pass: accessToken,
    ...fields,
  };
}
