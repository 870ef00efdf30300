// The states in which this page owns the run: pauses, trials and feedback.
import { config, protocol } from "./config.js";
import { isDisplayUsable, waitForUsableDisplay } from "./display.js";
import {
  getElement,
  isDialogOpen,
  promptScreen,
  showLoadingDuring,
  showScreen,
} from "./screens.js";
import { session } from "./session.js";
import { showFeedback } from "./stage.js";
import { FIXATION_MS, runTrial } from "./trial.js";

function showProgress({ position, visit }) {
  const isTestDrive = position < visit.testDriveCount;
  const index = isTestDrive ? position : position - visit.testDriveCount;
  const count = isTestDrive ? visit.testDriveCount : visit.plannedCount - visit.testDriveCount;
  getElement("progress").hidden = false;
  getElement("practice").hidden = !isTestDrive;
  getElement("count").textContent = `${index + 1} / ${count}`;
  Object.assign(getElement("bar"), { max: count, value: index });
}

function listPauseScreens({ position, visit, pauseScreen }) {
  const mainIndex = position - visit.testDriveCount;
  if (mainIndex === 0 && position > 0) return [pauseScreen, "main_trials"].filter(Boolean);
  if (pauseScreen) return [pauseScreen];
  return mainIndex > 0 && mainIndex % config.breakEvery === 0 ? ["pause"] : [];
}

async function waitForContinue(screen, signal) {
  await promptScreen(screen, signal);
  // If another window has taken the run over, the response arrives during the fixation.
  session.visit.flush();
}

function recordAnswer(answer) {
  session.answer = { position: session.position, ...answer };
  session.visit.recordAnswer(session.answer);
  const isUnexpected = answer.interruption && answer.interruption !== "unloadable";
  session.pauseScreen = isUnexpected ? "interrupted" : "";
  session.position += 1;
  return session.answer.position < session.visit.testDriveCount ? "feedback" : "pausing";
}

export const runStates = {
  async pausing(signal) {
    const { visit, position } = session;
    visit.poll(signal);
    // After the last trial, the server either adds replacement trials or ends the run.
    await showLoadingDuring(visit.waitUntil(() => position < visit.plannedCount, signal));
    showProgress(session);
    for (const screen of listPauseScreens(session)) await waitForContinue(screen, signal);
    return "loadingImages";
  },

  async loadingImages(signal) {
    const { visit, imageCache, position } = session;
    visit.poll(signal);
    await showLoadingDuring(visit.waitUntil(() => imageCache.isIssued(position), signal));
    try {
      session.images = await showLoadingDuring(imageCache.takeImages(position, signal));
      return "checkingDisplay";
    } catch (error) {
      if (signal.aborted) throw error;
      console.error(error);
      return "imageFailed";
    }
  },

  async imageFailed(signal) {
    session.visit.flush();
    session.visit.poll(signal);
    const action = await promptScreen("image_failed", signal);
    showScreen("loading");
    return action === "skip" ? recordAnswer({ interruption: "unloadable" }) : "loadingImages";
  },

  async checkingDisplay() {
    return isDisplayUsable() && !document.hidden && !isDialogOpen() ? "trial" : "suspended";
  },

  // The trial could not start. Its images have not been shown.
  async suspended(signal) {
    session.visit.poll(signal);
    if (!(await waitForUsableDisplay(signal))) return "screeningOut";
    await waitForContinue("resumed", signal);
    return "checkingDisplay";
  },

  async trial(signal) {
    const { visit, images, position } = session;
    visit.poll(signal, FIXATION_MS + config.exposureMs);
    const answer = await runTrial(images, () => visit.markShown(position), signal);
    if (!answer) return "suspended";
    for (const image of images) image.close();
    return recordAnswer(answer);
  },

  // An interrupted test drive also waits for its acknowledgement, which a handover relies on.
  async feedback(signal) {
    const { visit, answer } = session;
    visit.poll(signal);
    await showLoadingDuring(visit.waitUntil(() => visit.doneCount > answer.position, signal));
    const isCorrect = visit.isCorrectByPosition[answer.position];
    if (isCorrect !== undefined) {
      const correctAnswer = protocol.getCorrectAnswer(answer.chosen_side, isCorrect);
      await showFeedback(correctAnswer, isCorrect, signal);
    }
    return "pausing";
  },
};
