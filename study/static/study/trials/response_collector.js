// Takes one trial's answer from the keyboard or the answer buttons.
import { protocol } from "./config.js";
import { isDialogOpen } from "./screens.js";
import { ignoreCancellation, waitFor } from "./signals.js";
import { answerButtons } from "./stage.js";

export class ResponseCollector {
  hasAnswer = false;

  #signal;
  #answer = null;

  constructor(signal) {
    this.#signal = signal;
  }

  // Return the first answer at or after the timestamp offeredAt. Later calls return the same one.
  collectAnswer(offeredAt) {
    this.#answer ??= waitForAnswer(offeredAt, this.#signal);
    this.#answer.then(() => (this.hasAnswer = true), ignoreCancellation);
    return this.#answer;
  }
}

function waitForAnswer(offeredAt, signal) {
  return waitFor(signal, (resolve, options) => {
    const acceptAnswer = (answer, event) => {
      if (!answer || event.repeat || event.timeStamp < offeredAt || isDialogOpen()) return;
      resolve({ chosen_side: answer, response_ms: event.timeStamp - offeredAt });
    };
    const handleKey = (event) => {
      if (event.altKey || event.ctrlKey || event.metaKey) return;
      acceptAnswer(protocol.answersByKey[event.key], event);
    };
    addEventListener("keydown", handleKey, options);
    for (const button of answerButtons) {
      button.addEventListener("click", (event) => acceptAnswer(button.value, event), options);
    }
  });
}
