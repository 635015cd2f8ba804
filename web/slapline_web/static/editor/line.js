// The examiner's side of the queue: the slaps that this page holds, and their way to and from the server.

import { api, csrfHeader } from "../api.js";
import { Sheet } from "./sheet.js";

const RENEWAL_MILLISECONDS = 60_000;
const MOST_PASSED = 500;

export class Line {
  #held = new Map();
  #passed = [];
  #ahead = Promise.resolve(null);
  #renewed = performance.now();
  /** The slaps in the queue, as the server last said. */
  waiting = 0;

  /** `filter` is {reason, batch}. */
  constructor(filter) {
    this.filter = filter;
    addEventListener("pagehide", () => this.#held.forEach((slap) => this.#release(slap)));
  }

  async open(id) {
    return this.#load(await api("PUT", `/slaps/${id}/hold`));
  }

  /** The next sheet, or null if no slap is free. The one after it is fetched meanwhile. */
  async next() {
    const sheet = (await this.#ahead) ?? (await this.#claim());
    // A failure ahead is met again, and shown, when its turn comes.
    this.#ahead = sheet && this.#claim().catch(() => null);
    return sheet;
  }

  async save({ slap }, path, body) {
    await api("POST", `/slaps/${slap.id}/${path}`, body);
    this.#held.delete(slap.id);
    this.waiting = Math.max(0, this.waiting - 1);
  }

  drop({ slap }) {
    this.#release(slap);
  }

  pass({ slap }) {
    this.#passed = [...this.#passed, slap.id].slice(-MOST_PASSED);
    this.#release(slap);
  }

  forgetPassed() {
    this.#passed = [];
  }

  /** Only activity keeps the slaps held, so that those of an examiner who has walked away return to the queue. */
  async stayOn(onLost) {
    if (performance.now() - this.#renewed < RENEWAL_MILLISECONDS) return;
    this.#renewed = performance.now();
    for (const slap of [...this.#held.values()]) {
      try {
        const renewed = await api("PUT", `/slaps/${slap.id}/hold`);
        slap.held_until = renewed.held_until;
        if (!this.#held.has(slap.id)) this.#release(slap);
      } catch (error) {
        if (error.status !== 409 && error.status !== 404) continue;
        this.#held.delete(slap.id);
        this.#ahead = Promise.resolve(this.#ahead).then((sheet) => (sheet?.slap === slap ? null : sheet));
        onLost(slap, error);
      }
    }
  }

  async #claim() {
    const skip = [...this.#held.keys(), ...this.#passed];
    const { slap, waiting } = await api("POST", "/review/claims", { ...this.filter, skip });
    this.waiting = waiting;
    return slap && this.#load(slap);
  }

  async #load(slap) {
    this.#held.set(slap.id, slap);
    const picture = Object.assign(new Image(), { src: slap.image });
    try {
      await picture.decode();
    } catch {
      this.pass({ slap });
      throw new Error(`The picture of ${slap.source} could not be loaded.`);
    }
    return new Sheet(slap, await createImageBitmap(picture));
  }

  /** If this is lost, the hold merely runs out. */
  #release(slap) {
    this.#held.delete(slap.id);
    const url = `/api/v1/slaps/${slap.id}/hold?${new URLSearchParams({ until: slap.held_until })}`;
    fetch(url, { method: "DELETE", headers: csrfHeader, keepalive: true }).catch(() => {});
  }
}
