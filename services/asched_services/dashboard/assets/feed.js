// A resource of the dashboard's process, asked for again and again. Addresses are relative, so that a proxy can serve
// the page under any path.

export class Feed {
  /** The last good answer. */
  data = null;
  /** Why the last request failed: its `title`, its `cause` and, if there was an answer, its `status`. */
  failure = null;
  #options;
  #listeners = [];
  #text = null;
  #request = null;
  #timer = null;

  /** `address()` gives a resource's name and its parameters, or null while there is nothing to ask. */
  constructor(address, options) {
    this.#options = { address, pauseMs: 1000, patienceMs: 30_000, whileHidden: false, ...options };
    document.addEventListener("visibilitychange", () => this.refresh());
    this.#timer = setTimeout(() => this.refresh());
  }

  /** The listener gets the feed whenever its data or its failure has changed. */
  listen(listener) {
    this.#listeners.push(listener);
  }

  /** For another address: the last answer no longer counts. */
  restart() {
    this.data = null;
    this.failure = null;
    this.#text = null;
    this.refresh();
  }

  /** As `restart`, and the listeners are told that there is no answer any more. */
  clear() {
    this.restart();
    for (const listener of this.#listeners) listener(this);
  }

  async refresh() {
    const { address, pauseMs, patienceMs, whileHidden } = this.#options;
    clearTimeout(this.#timer);
    this.#request?.abort();
    const wanted = address();
    if (!wanted || (document.hidden && !whileHidden)) return;
    const { signal } = (this.#request = new AbortController());
    const { text, failure = null } = await get(wanted, signal, patienceMs);
    if (signal.aborted) return;
    this.#timer = setTimeout(() => this.refresh(), pauseMs);
    if (!failure && !this.failure && text === this.#text) return;
    this.failure = failure;
    if (!failure) {
      this.#text = text;
      this.data = JSON.parse(text);
    }
    for (const listener of this.#listeners) listener(this);
  }
}

async function get([resource, parameters], signal, patienceMs) {
  const query = parameters ? `?${new URLSearchParams(parameters)}` : "";
  try {
    const response = await fetch(`api/${resource}${query}`, {
      signal: AbortSignal.any([signal, AbortSignal.timeout(patienceMs)]),
    });
    if (response.ok) return { text: await response.text() };
    return { failure: { ...(await response.json()), status: response.status } };
  } catch (error) {
    const cause = error.name === "TimeoutError" ? `nothing for ${patienceMs / 1000} s` : error.message;
    return { failure: { title: "The dashboard's own process does not answer", cause } };
  }
}
