// What must survive a reload. The tab's history entry keeps it even when storage is blocked.
// Local storage keeps it for other tabs, and for after this one is closed.
import { accessToken, config, createRandomKey } from "./config.js";

const STORAGE_KEY = `whichreal ${location.pathname} ${config.recruiterId} ${accessToken}`;
const PAGE_ID = createRandomKey();

export const savedState = {
  name: STORAGE_KEY,
  revision: 0,
  // Identifies the participant if the link has no id.
  key: createRandomKey(),
  withdrawalSecret: null,
  token: "",
  // The journal of the latest visit, as visit.js describes it.
  journal: null,
  isFinished: false,
  // Whether the participant enrolled or saw a trial in this very tab.
  isParticipantTab: false,
};

let ownsSharedCopy = false;

function ignoreStorageErrors(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

// Update `savedState` from the newer of the two copies.
export function loadState() {
  const tabCopy = history.state?.name === STORAGE_KEY ? history.state : null;
  const sharedCopy = ignoreStorageErrors(() => JSON.parse(localStorage.getItem(STORAGE_KEY)));
  Object.assign(savedState, tabCopy);
  // With another key, the shared copy belongs to a later participant at this browser.
  const isNewer = sharedCopy?.key === tabCopy?.key && sharedCopy?.revision > tabCopy?.revision;
  if (!tabCopy || isNewer) Object.assign(savedState, sharedCopy);
}

// Become the one tab that writes the shared copy.
export function claimState() {
  loadState();
  ownsSharedCopy = true;
  saveState({});
}

export function saveState(changes) {
  Object.assign(savedState, changes, { revision: savedState.revision + 1 });
  ignoreStorageErrors(() => history.replaceState(savedState, ""));
  if (!ownsSharedCopy) return;
  const sharedCopy = { ...savedState, owner: PAGE_ID };
  delete sharedCopy.isParticipantTab;
  // The next user of this browser must not be able to erase a finished run.
  if (savedState.isFinished) delete sharedCopy.withdrawalSecret;
  ignoreStorageErrors(() => localStorage.setItem(STORAGE_KEY, JSON.stringify(sharedCopy)));
}

export function deleteState() {
  ownsSharedCopy = false;
  ignoreStorageErrors(() => history.replaceState(null, ""));
  ignoreStorageErrors(() => localStorage.removeItem(STORAGE_KEY));
}

// Call `listener` when another tab claims the state of this run.
export function onStateClaimed(listener) {
  addEventListener("storage", (event) => {
    if (event.key !== STORAGE_KEY) return;
    const sharedCopy = ignoreStorageErrors(() => JSON.parse(localStorage.getItem(STORAGE_KEY)));
    if (sharedCopy?.owner === PAGE_ID) return;
    ownsSharedCopy = false;
    if (sharedCopy?.key === savedState.key) listener();
  });
}
