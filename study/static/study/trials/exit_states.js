// The states that end this page's part in the run.
import { config } from "./config.js";
import { postJson } from "./network.js";
import { getElement, promptScreen, showScreen, showVariants } from "./screens.js";
import { buildEnrolmentRequest, session } from "./session.js";
import { waitForPromise } from "./signals.js";
import { deleteState, savedState, saveState } from "./storage.js";

function hideRunControls() {
  getElement("progress").hidden = true;
  getElement("withdraw-button").hidden = true;
}

function updateSavedState(outcome) {
  if (!session.run.token) return;
  if (outcome === "withdrawn" && config.recruiterId) {
    // The name of the saved state contains the id.
    deleteState();
  } else {
    const withdrawalSecret = savedState.isParticipantTab ? savedState.withdrawalSecret : null;
    saveState({ journal: null, isFinished: true, withdrawalSecret });
  }
}

export const exitStates = {
  async screeningOut(signal) {
    showScreen("loading");
    const { visit } = session;
    await waitForPromise(visit.close({ screen_out: true }), signal);
    session.exit = visit.exit;
    return visit.exit ? "exit" : "superseded";
  },

  async withdrawing(signal) {
    hideRunControls();
    showScreen("loading");
    session.visit?.stop();
    session.run = await postJson("withdraw", buildEnrolmentRequest, signal);
    session.exit = session.run.exit;
    return "exit";
  },

  async exit(signal) {
    const { outcome, code = "", url = "", instruction = "" } = session.exit;
    session.visit?.stop();
    hideRunControls();
    updateSavedState(outcome);
    const hasRun = Boolean(session.run.token);
    if (hasRun && !config.recruiterId && !savedState.isParticipantTab) {
      if ((await promptScreen("returning", signal)) === "new") return "restarting";
    }
    const section = getElement("exit");
    showVariants(section, outcome, instruction, hasRun && !config.recruiterId && "new");
    getElement("code").textContent = code;
    getElement("code").parentElement.hidden = !code;
    Object.assign(getElement("return"), { href: url, hidden: !url });
    getElement("withdraw-button").hidden = !hasRun || outcome === "withdrawn";
    await promptScreen("exit", signal);
    return "restarting";
  },

  // Start again as a new participant.
  async restarting(signal) {
    hideRunControls();
    showScreen("loading");
    const { visit } = session;
    if (visit && !visit.signal.aborted) await waitForPromise(visit.close(), signal);
    deleteState();
    location.reload();
  },

  async superseded(signal) {
    hideRunControls();
    showScreen("other_window");
    if (session.visit) await waitForPromise(session.visit.close(), signal);
  },

  async unloaded() {
    showScreen("loading");
  },

  async failed() {
    showScreen("failed");
  },
};
