// The examiner's side of the review queue: the slaps that this page holds, and their way to and from the server.

import { forgetPassedTenprints, isUnanswered, MOST_PASSED, passedTenprints, releaseHold, RENEWAL_MILLISECONDS, request } from "./requests.js";
import { OpenSlap } from "./open-slap.js";

/** A tenprint whose turn it is. It is reviewed on its own page. */
export class TenprintTurn {
  constructor(id, filter) {
    const chosen = Object.entries(filter).filter(([, value]) => value !== null);
    this.page = `/tenprints/${id}/review?${new URLSearchParams([["queue", "1"], ...chosen])}`;
  }
}

export class Queue {
  #held = new Set();
  #passed = [];
  #ahead = Promise.resolve(null);
  /** The slaps in the queue, as the server last said. */
  waiting = 0;

  /** `filter` is {reason, batch}. */
  constructor(filter) {
    this.filter = filter;
    addEventListener("pagehide", () => this.#held.forEach((opened) => this.release(opened)));
  }

  async open(id) {
    return this.#load(await request("PUT", `/slaps/${id}/hold`));
  }

  /** The next OpenSlap or TenprintTurn, or null if nothing is free. What follows a slap is fetched meanwhile. */
  async next() {
    let opened = await this.#ahead;
    this.#ahead = Promise.resolve(null);
    // Others may have finished a slap that was fetched before a break.
    if (opened instanceof OpenSlap && this.needsRenewal(opened)) {
      this.release(opened);
      opened = null;
    }
    opened ??= await this.#claim();
    // A failure ahead is met again, and shown, when its turn comes.
    if (opened instanceof OpenSlap) this.#ahead = this.#claim().catch(() => null);
    return opened;
  }

  /** Sends a verdict. The server takes a repeated one as the same, so one that gets no answer is sent once more. */
  async save(opened, path, body) {
    try {
      await this.#send(opened, path, body);
    } catch (error) {
      if (!isUnanswered(error)) throw error;
      opened.maybeSaved = true;
      await this.#send(opened, path, body);
    }
    this.#held.delete(opened);
    this.waiting = Math.max(0, this.waiting - 1);
  }

  async #send(opened, path, body) {
    const post = (revision) => request("POST", `/slaps/${opened.slap.id}/${path}`, { ...body, revision });
    try {
      await post(opened.slap.revision);
    } catch (error) {
      if (error.code !== "changed" || !opened.maybeSaved) throw error;
      // The save that got no answer may have arrived, and this is a later edit of it.
      const current = await this.#hold(opened);
      if (!current.saved_by_you) throw error;
      await post(current.revision);
    }
  }

  pass(opened) {
    this.#passed = [...this.#passed, opened.slap.id].slice(-MOST_PASSED);
    this.release(opened);
  }

  forgetPassed() {
    this.#passed = [];
    forgetPassedTenprints();
  }

  /** By the wall clock, since `performance.now()` stands still while a laptop sleeps. */
  needsRenewal(opened) {
    return Date.now() - opened.renewedAt > RENEWAL_MILLISECONDS;
  }

  /** Extends the hold. Rejects with an error that `isLost` if the slap is no longer the examiner's to judge. */
  async renew(opened) {
    opened.renewedAt = Date.now();
    const current = await this.#hold(opened);
    if (!this.#held.has(opened)) return this.release(opened);
    const isOwnSave = opened.maybeSaved && current.saved_by_you;
    if (current.revision === opened.slap.revision || isOwnSave) return;
    // A model's newer answer that is still in doubt leaves the examiner's work as good as it was.
    if (current.status === "review" && !current.reviewed) return;
    throw Object.assign(new Error("It has been finished meanwhile."), { status: 409 });
  }

  release(opened) {
    this.#held.delete(opened);
    releaseHold(`/slaps/${opened.slap.id}`, opened.slap.held_until);
  }

  async #hold({ slap }) {
    const current = await request("PUT", `/slaps/${slap.id}/hold`);
    slap.held_until = current.held_until;
    return current;
  }

  async #claim() {
    const skip = [...[...this.#held].map((opened) => opened.slap.id), ...this.#passed];
    const wanted = { ...this.filter, tenprints: true, skip, skip_tenprints: passedTenprints() };
    const { slap, tenprint, waiting } = await request("POST", "/review/claims", wanted);
    this.waiting = waiting;
    if (tenprint) return new TenprintTurn(tenprint, this.filter);
    return slap && this.#load(slap);
  }

  async #load(slap) {
    const opened = new OpenSlap(slap);
    this.#held.add(opened);
    try {
      await opened.loadPicture();
    } catch {
      this.pass(opened);
      throw Object.assign(new Error(`The picture of ${slap.source} could not be loaded.`), { status: 404 });
    }
    return opened;
  }
}
