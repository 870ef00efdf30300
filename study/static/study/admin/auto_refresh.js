// Polls the page's URL and replaces the elements that are marked data-auto-refresh.
import { showConnectionState } from "./session.js";

const REQUEST_TIMEOUT_MS = 30_000;
let refreshTimer;

export async function refreshPage() {
  let state = "offline";
  try {
    const response = await fetch(location.href, {
      headers: { "X-Auto-Refresh": "1" },
      redirect: "manual",
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    if (response.type === "opaqueredirect") state = "signed-out";
    if (response.status === 404) state = "not-found";
    if (response.ok) {
      replaceChangedElements(new DOMParser().parseFromString(await response.text(), "text/html"));
      state = "connected";
    }
  } catch (error) {
    console.warn("The refresh failed.", error);
  }
  showConnectionState(state);
  scheduleRefresh();
}

function replaceChangedElements(newDocument) {
  const getNextStep = (root) => root.querySelector("[data-next]")?.dataset.next;
  if (getNextStep(newDocument) !== getNextStep(document)) removeErrorMessages();
  for (const element of document.querySelectorAll("[data-auto-refresh]")) {
    const replacement = newDocument.getElementById(element.id);
    if (!replacement || element.matches(":active, :has(input:focus)")) continue;
    if (getStableHtml(replacement) !== getStableHtml(element)) element.replaceWith(replacement);
  }
}

// Removes the errors of an earlier request, which describe a previous state of the study.
export function removeErrorMessages() {
  for (const message of document.querySelectorAll(".messagelist .error")) message.remove();
}

// Omits the CSRF token, which differs in each response: a replaced button would lose its click.
function getStableHtml(element) {
  return element.outerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");
}

export function scheduleRefresh() {
  clearTimeout(refreshTimer);
  const seconds = document.querySelector("[data-refresh-seconds]")?.dataset.refreshSeconds;
  if (seconds) refreshTimer = setTimeout(refreshPage, seconds * 1000);
}
