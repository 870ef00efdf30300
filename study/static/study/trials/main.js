// The page's state machine, and the events that interrupt whichever state is running.
//
//   entering → checkingBrowser → consent → colourCheck → joining → opening → resuming
//   resuming → pausing → loadingImages → checkingDisplay → trial → feedback → pausing
//   any state of the run → exit, superseded, screeningOut, withdrawing, restarting or failed
import { accessToken, config, protocol } from "./config.js";
import { enrolmentStates } from "./enrolment_states.js";
import { exitStates } from "./exit_states.js";
import { ImageCache } from "./image_cache.js";
import { runStates } from "./run_states.js";
import { fillCounts, getElement, onButtonPressed, showScreen } from "./screens.js";
import { session } from "./session.js";
import { waitForPromise } from "./signals.js";
import { StateMachine } from "./state_machine.js";
import { onStateClaimed, savedState } from "./storage.js";
import { createJournal, Visit } from "./visit.js";
import { onWithdrawalConfirmed } from "./withdrawal.js";

const machine = new StateMachine({ ...enrolmentStates, resuming, ...runStates, ...exitStates });

async function resuming(signal) {
  showScreen("loading");
  if (session.visit) await waitForPromise(session.visit.close(), signal);
  const visit = new Visit(createJournal(savedState.journal?.shown));
  session.visit = visit;
  await visit.resume(() => showScreen("handover"), signal);

  session.imageCache = new ImageCache(visit.signal);
  session.position = visit.doneCount;
  session.pauseScreen = visit.doneCount === 0 ? "instructions" : "resumed";
  const { plannedCount, testDriveCount } = visit;
  fillCounts({ trials: plannedCount - testDriveCount, test_drives: testDriveCount });
  getElement("withdraw-button").hidden = false;
  for (const button of document.querySelectorAll(".new-participant")) {
    button.hidden = Boolean(config.recruiterId) || savedState.isParticipantTab;
  }
  visit.addEventListener("change", () => {
    const nextState = machine.state in runStates && applyVisitState(visit);
    if (nextState) machine.enter(nextState);
  });
  return applyVisitState(visit) ?? "pausing";
}

// Return the state that the server's latest response calls for, if the run cannot go on.
function applyVisitState(visit) {
  if (visit.error) return "failed";
  if (visit.exit) {
    session.exit = visit.exit;
    // A withdrawn run has no id, so its return URL needs the one in the link.
    if (visit.exit.outcome !== "withdrawn") return "exit";
    visit.stop();
    return "entering";
  }
  if (visit.wasRestored) return "resuming";
  if (visit.isSuperseded) return "superseded";
  session.imageCache.prefetchImages(visit);
}

onStateClaimed(() => {
  const ownsRun = ["opening", "resuming"].includes(machine.state) || machine.state in runStates;
  if (ownsRun) machine.enter("superseded");
});
onWithdrawalConfirmed(() => machine.enter("withdrawing"));
for (const button of document.querySelectorAll(".new-participant")) {
  onButtonPressed(button, () => machine.enter("restarting"));
}

addEventListener("beforeunload", (event) => {
  if (session.visit?.unsentAnswers.length) event.preventDefault();
});
addEventListener("pagehide", () => {
  machine.enter("unloaded");
  session.visit?.closeOnUnload();
});
// A page restored from the back-forward cache has closed its visit.
addEventListener("pageshow", (event) => event.persisted && location.reload());

export function startStudy(declaration) {
  Object.assign(protocol, declaration);
  getElement("preview").hidden = !accessToken;
  document.body.dataset.screen = "loading";
  machine.enter("entering");
}
