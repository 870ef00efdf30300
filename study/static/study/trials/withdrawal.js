// The dialog behind the withdraw button.
import { getElement, onButtonPressed, showVariants } from "./screens.js";
import { session } from "./session.js";
import { savedState } from "./storage.js";

const dialog = getElement("withdraw");

function selectText() {
  if (!session.run.may_withdraw || !savedState.withdrawalSecret) return "withdraw_by_researcher";
  return session.exit?.outcome === "completed" ? "withdraw_finished" : "withdraw";
}

export function onWithdrawalConfirmed(listener) {
  getElement("withdraw-button").addEventListener("click", () => {
    showVariants(dialog, selectText());
    getElement("reference").textContent = session.run.reference;
    dialog.showModal();
  });
  onButtonPressed(dialog, (value) => {
    dialog.close();
    if (value === "withdraw") listener();
  });
  // Back on the section, Enter presses its main button again.
  dialog.addEventListener("close", () => {
    document.querySelector("main > section:not([hidden])").focus();
  });
}
