// The page is a set of sections, of which one is shown. Enter presses its main button.
import { waitFor } from "./signals.js";

const LOADING_SCREEN_DELAY_MS = 300;

export const getElement = (id) => document.getElementById(id);

export const isDialogOpen = () => document.querySelector("dialog[open]") !== null;

export function showScreen(name) {
  const section = getElement(name);
  if (!section.hidden) return section;
  for (const other of document.querySelectorAll("main > section")) other.hidden = other !== section;
  document.body.dataset.screen = name;
  getSelection().removeAllRanges();
  scrollTo(0, 0);
  (section.querySelector("input") ?? section).focus({ preventScroll: true });
  return section;
}

// Show the descendants of `container` whose data-variant lists one of `names`, and hide the others.
export function showVariants(container, ...names) {
  for (const element of container.querySelectorAll("[data-variant]")) {
    element.hidden = !element.dataset.variant.split(" ").some((name) => names.includes(name));
  }
}

// Show a screen, and return the value of the button that is pressed on it.
export function promptScreen(name, signal) {
  return waitForButton(showScreen(name), signal);
}

export function waitForButton(container, signal) {
  return waitFor(signal, (resolve, options) => onButtonPressed(container, resolve, options));
}

export function onButtonPressed(container, listener, options) {
  const handleClick = (event) => {
    const button = event.target.closest("button");
    // The second click of a double click was meant for the previous screen.
    if (button && event.detail <= 1) listener(button.value);
  };
  container.addEventListener("click", handleClick, options);
}

// Return the value of `promise`, and show the loading screen if that takes noticeably long.
export async function showLoadingDuring(promise) {
  const timer = setTimeout(() => showScreen("loading"), LOADING_SCREEN_DELAY_MS);
  try {
    return await promise;
  } finally {
    clearTimeout(timer);
  }
}

// Replace each {name} in the page's texts with counts[name].
export function fillCounts(counts) {
  const walker = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const [name, count] of Object.entries(counts)) {
      walker.currentNode.data = walker.currentNode.data.replaceAll(`{${name}}`, count);
    }
  }
}

addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.repeat) return event.preventDefault();
  if (isDialogOpen() || event.target.closest("a, button")) return;
  event.preventDefault();
  [...document.querySelectorAll("main .main")].find((button) => button.offsetParent)?.click();
});

// A double click on a button must not select the text that replaces the button.
let wasButtonPressed = false;
addEventListener("mousedown", (event) => {
  if (event.detail === 1) wasButtonPressed = event.target.closest("button") !== null;
  else if (wasButtonPressed) event.preventDefault();
});
