// A state is an async function of an AbortSignal. It returns the next state's name, or nothing if
// it is final. Entering a state aborts the previous one's signal, so only one state runs.
export class StateMachine {
  state = "";

  #states;
  #controller = new AbortController();

  constructor(states) {
    this.#states = states;
  }

  async enter(state) {
    this.#controller.abort();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    this.state = state;
    let nextState;
    try {
      nextState = await this.#states[state](signal);
    } catch (error) {
      if (!signal.aborted) console.error(error);
      nextState = "failed";
    }
    if (nextState && !signal.aborted) this.enter(nextState);
  }
}
