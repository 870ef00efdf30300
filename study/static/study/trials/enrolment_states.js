// The states from loading the page to having a run: checks, consent and enrolment.
import { FrameClock } from "./clock.js";
import { config, createRandomKey } from "./config.js";
import { waitForUsableDisplay } from "./display.js";
import { decodePng, fetchImage, postJson, postOnce } from "./network.js";
import { getElement, promptScreen, showLoadingDuring, showScreen } from "./screens.js";
import { buildEnrolmentRequest, session } from "./session.js";
import { waitForPromise } from "./signals.js";
import { claimState, loadState, savedState, saveState } from "./storage.js";
import { Visit } from "./visit.js";

// One black pixel, padded with zeros as the server pads a trial's images.
const PROBE_PNG =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGNgYGAAAAAEAAH2FzhVAAAAAElFTkSuQmCCAAAAAAAA";

async function isBrowserSupported(signal) {
  try {
    await decodePng(Uint8Array.from(atob(PROBE_PNG), (character) => character.charCodeAt(0)));
    await new FrameClock().calibrate(0, signal);
    return "showModal" in getElement("withdraw");
  } catch (error) {
    console.error(error);
    return false;
  }
}

function exitWith(exit) {
  session.exit = exit;
  return "exit";
}

export const enrolmentStates = {
  async entering(signal) {
    if (config.isIdInvalid) return exitWith({ outcome: "invalid_id" });
    loadState();
    session.run = await postJson("enter", buildEnrolmentRequest, signal);
    if (session.run.token) return "opening";
    return session.run.exit ? exitWith(session.run.exit) : "checkingBrowser";
  },

  async checkingBrowser(signal) {
    if (!(await isBrowserSupported(signal))) return "unsupported";
    if (await waitForUsableDisplay(signal)) return "consent";
    postOnce("screen-out", buildEnrolmentRequest());
    return exitWith(config.screenedOut);
  },

  async consent(signal) {
    if ((await promptScreen("consent", signal)) !== "agree") return exitWith(config.declined);
    // Saved before enrolling, so that a reload or a second tab is not a new participant.
    claimState();
    saveState({ withdrawalSecret: savedState.withdrawalSecret ?? createRandomKey() });
    return config.colourCheck ? "colourCheck" : "joining";
  },

  async colourCheck(signal) {
    const plates = await showLoadingDuring(fetchImage("plates", buildEnrolmentRequest, signal));
    getElement("plates").getContext("bitmaprenderer").transferFromImageBitmap(plates);
    const input = getElement("digits");
    do await promptScreen("colour_check", signal);
    while (!input.reportValidity());
    session.colourCheckDigits = input.value;
    return "joining";
  },

  async joining(signal) {
    showScreen("loading");
    const request = buildEnrolmentRequest({ consent: true, digits: session.colourCheckDigits });
    session.run = await postJson("join", () => request, signal);
    if (!session.run.token) return exitWith(session.run.exit);
    if (!session.run.exit) saveState({ isParticipantTab: true });
    return "opening";
  },

  // Close the visit that an earlier page load left in storage, which delivers its unsent answers.
  async opening(signal) {
    const { token, exit } = session.run;
    if (!exit && !(await isBrowserSupported(signal))) return "unsupported";
    claimState();
    if (token !== savedState.token) saveState({ token, journal: null, isFinished: false });
    if (savedState.journal) await waitForPromise(new Visit(savedState.journal).close(), signal);
    return exit ? exitWith(exit) : "resuming";
  },

  async unsupported() {
    showScreen("unsupported");
  },
};
