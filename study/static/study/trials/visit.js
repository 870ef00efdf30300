// One page load's ownership of a run, from `resume` to `close`, and the answers that it must send.
// It dispatches "change" after each response. study/trials/handover.py is the server's side.
import { config, createRandomKey } from "./config.js";
import { postJson, postOnce } from "./network.js";
import { CancelledError, ignoreCancellation, sleep, waitFor } from "./signals.js";
import { saveState } from "./storage.js";

const RETRY_DELAY_MS = 1000;
// An abandoned tab stops polling after about five minutes.
const MAX_POLL_COUNT = 75;

// `shown` counts the trials whose images have appeared, and `acknowledged` those that are stored.
// `answers` keeps acknowledged ones too, because a restore from a backup can lose them.
export function createJournal(shown = 0) {
  return { visit: createRandomKey(), shown, acknowledged: 0, answers: [] };
}

export class Visit extends EventTarget {
  doneCount = 0;
  plannedCount = 0;
  testDriveCount = 0;
  isCorrectByPosition = {};
  isSuperseded = false;
  exit = null;
  error = null;
  // Whether the server has fewer answers than it acknowledged.
  wasRestored = false;

  #journal;
  #controller = new AbortController();
  #queue = Promise.resolve();
  #isFlushQueued = false;
  #closing = null;

  constructor(journal) {
    super();
    this.#journal = journal;
  }

  // Aborted once the visit is over.
  get signal() {
    return this.#controller.signal;
  }

  get unsentAnswers() {
    const { answers, acknowledged } = this.#journal;
    return this.signal.aborted ? [] : answers.filter((answer) => answer.position >= acknowledged);
  }

  // Take the run over, after any other window has closed it or has timed out.
  async resume(onWaiting, signal) {
    this.#updateJournal({});
    while ((await this.#sync({ resume: true }, signal)).waiting) {
      onWaiting();
      await sleep(RETRY_DELAY_MS, signal);
    }
  }

  markShown(position) {
    this.#updateJournal({ shown: position + 1 }, { isParticipantTab: true });
  }

  recordAnswer(answer) {
    this.#updateJournal({ answers: [...this.#journal.answers, answer] });
    this.flush();
  }

  // Deliver the unsent answers in the background. With none, only ask for the run's state.
  flush() {
    if (this.#isFlushQueued || this.#closing) return;
    this.#isFlushQueued = true;
    this.#queue = this.#queue.then(async () => {
      this.#isFlushQueued = false;
      try {
        await this.#deliverAnswers();
      } catch (error) {
        if (error instanceof CancelledError) return;
        console.error(error);
        this.error = error;
        this.dispatchEvent(new Event("change"));
      }
    });
  }

  // Flush at intervals until `signal` is aborted, to learn if another window wants the run.
  poll(signal, initialDelayMs = 0) {
    const runPolling = async () => {
      await sleep(initialDelayMs, signal);
      for (let count = 0; count < MAX_POLL_COUNT; count++) {
        await sleep(config.pollIntervalMs, signal);
        this.flush();
      }
    };
    runPolling().catch(ignoreCancellation);
  }

  // Deliver the unsent answers, then tell the server that this visit shows no further trial.
  close(fields = {}) {
    this.#closing ??= this.#queue.then(async () => {
      await this.#deliverAnswers();
      await this.#sync({ close: true, ...fields }, this.signal);
      this.stop();
    });
    return this.#closing;
  }

  // If this attempt fails, the next page load in this browser closes the visit from its journal.
  closeOnUnload() {
    if (this.signal.aborted || this.unsentAnswers.length > config.maxAnswersPerMessage) return;
    postOnce("sync", this.#buildMessage({ close: true }));
  }

  stop() {
    this.#controller.abort();
  }

  async waitUntil(condition, signal) {
    const subscribe = (resolve, options) => this.addEventListener("change", resolve, options);
    while (!condition()) await waitFor(signal, subscribe);
  }

  async #deliverAnswers() {
    for (;;) {
      const [oldest] = this.unsentAnswers;
      await this.#sync({}, this.signal);
      if (this.exit || this.isSuperseded || !this.unsentAnswers.length) return;
      // The server defers an answer that arrives before the trial's minimum duration has passed.
      if (oldest === this.unsentAnswers[0]) await sleep(RETRY_DELAY_MS, this.signal);
    }
  }

  #buildMessage(fields) {
    const { visit, shown } = this.#journal;
    const answers = this.unsentAnswers.slice(0, config.maxAnswersPerMessage);
    return { visit, resume: false, shown, answers, ...fields };
  }

  async #sync(fields, signal) {
    const state = await postJson("sync", () => this.#buildMessage(fields), signal);
    const { done, planned, superseded, exit } = state;
    Object.assign(this, { doneCount: done, plannedCount: planned, isSuperseded: superseded, exit });
    Object.assign(this.isCorrectByPosition, state.correct);
    this.testDriveCount = state.test_drives ?? this.testDriveCount;

    const { acknowledged, answers, shown } = this.#journal;
    if (done < acknowledged && !exit) {
      this.wasRestored = true;
      // Trials beyond `planned` will be planned again, with other pairs.
      this.#updateJournal({
        acknowledged: done,
        answers: answers.filter((answer) => answer.position < planned),
        shown: Math.min(shown, planned),
      });
    } else if (!superseded) {
      this.#updateJournal({ acknowledged: done });
    }
    this.dispatchEvent(new Event("change"));
    return state;
  }

  #updateJournal(changes, stateChanges = {}) {
    Object.assign(this.#journal, changes);
    saveState({ journal: this.#journal, ...stateChanges });
  }
}
