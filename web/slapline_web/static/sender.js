// Sends files to a batch: small ones many to a request, large ones by tus. It keeps trying through any outage.

import { api, csrfHeader } from "./api.js";

const LANES = 3;
const PIECE_BYTES = 8 << 20;
const GROUP_FILES = 50;
const RETRY_MS = 1500;
// Why the server may let go of a file that it has received, before it has read all of it.
const DROPPED = ["cancelled", "over_quota", "set_aside"];

const identity = ({ name, file }) => `${file.size}:${file.lastModified}:${name}`;
const passes = (status) => status === 0 || status === 408 || status === 429 || status > 500;
// A form cannot carry every name: a backslash escapes, "%22" stands for a quotation mark, and line breaks are rewritten.
const needsTus = ({ name, file }) => file.size > PIECE_BYTES || /%22|[\\\r\n]/.test(name);

/** Takes items of the form {name, file}. The page reads its public fields. */
export class Sender {
  files = 0;
  bytes = 0;
  sentFiles = 0;
  skippedBytes = 0;
  /** Why nothing is moving, if that is so. */
  trouble = null;
  /** {name, message} for each file that did not get through, by its identity. */
  refused = new Map();

  #queue = [];
  #next = 0;
  #lanes = 0;
  #sentBytes = 0;
  #inFlight = new Map();
  #droppedSizes = new Set();

  constructor(batchId, journal) {
    this.batchId = batchId;
    this.url = `/api/v1/batches/${batchId}`;
    this.journal = journal;
  }

  get busy() {
    return this.#lanes > 0;
  }

  get sentBytes() {
    return [...this.#inFlight.values()].reduce((sum, bytes) => sum + bytes, this.#sentBytes + this.skippedBytes);
  }

  /** The journal holds dropped files too. They are known by their size, because the server tidies names. */
  async askWhatWasDropped() {
    const sizes = new Set();
    for (let after = ""; after !== null && !this.journal.isEmpty(); ) {
      const { items, next } = await api("GET", `/batches/${this.batchId}/files?outcome=failed&limit=500${after}`);
      for (const { reason_code, size } of items) if (DROPPED.includes(reason_code)) sizes.add(size);
      after = next && `&after=${next}`;
    }
    this.#droppedSizes = sizes;
  }

  add(items) {
    for (const item of items) {
      // A refused file that is added again has been counted, and gets another try.
      if (!this.refused.delete(identity(item))) {
        this.files += 1;
        this.bytes += item.file.size;
      }
      if (this.journal.has(identity(item)) && !this.#droppedSizes.has(item.file.size)) {
        this.sentFiles += 1;
        this.skippedBytes += item.file.size;
      } else {
        this.#queue.push(item);
      }
    }
    while (this.#lanes < LANES && this.#next < this.#queue.length) this.#runLane();
  }

  async #runLane() {
    this.#lanes += 1;
    while (this.#next < this.#queue.length) await this.#send(this.#takeGroup());
    this.#lanes -= 1;
  }

  #takeGroup() {
    const group = [this.#queue[this.#next++]];
    let bytes = group[0].file.size;
    while (group.length < GROUP_FILES && this.#next < this.#queue.length) {
      bytes += this.#queue[this.#next].file.size;
      if (bytes > PIECE_BYTES || needsTus(group[0]) || needsTus(this.#queue[this.#next])) break;
      group.push(this.#queue[this.#next++]);
    }
    return group;
  }

  async #send(group) {
    if (group.length === 0) return;
    const failure = await (needsTus(group[0]) ? this.#sendLarge(group) : this.#sendSmall(group));
    if (failure && passes(failure.status)) {
      this.trouble = failure.message;
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      this.#inFlight.delete(group);
      return this.#send(await this.#readable(group));
    }
    this.#inFlight.delete(group);
    this.trouble = null;
    if (failure) {
      for (const item of group) this.#refuse(item, failure.message);
    } else {
      this.journal.add(group.map(identity));
      this.sentFiles += group.length;
      this.#sentBytes += group.reduce((sum, { file }) => sum + file.size, 0);
    }
  }

  #refuse(item, message) {
    this.refused.set(identity(item), { name: item.name, message });
  }

  /** A file that was moved or changed after it was chosen looks just like a lost connection. */
  async #readable(group) {
    const readable = [];
    for (const item of group) {
      try {
        await item.file.slice(0, 1).arrayBuffer();
        readable.push(item);
      } catch {
        this.#refuse(item, "The browser cannot read this file.");
      }
    }
    return readable;
  }

  async #sendSmall(group) {
    const body = new FormData();
    for (const { name, file } of group) body.append("files", file, name);
    try {
      const response = await fetch(`${this.url}/files`, { method: "POST", headers: csrfHeader, body });
      const answer = await response.text();
      return response.ok ? null : failure(response.status, answer);
    } catch {
      return failure(0);
    }
  }

  #sendLarge(group) {
    const [item] = group;
    return new Promise((resolve) => {
      const upload = new tus.Upload(item.file, {
        endpoint: `${this.url}/uploads`,
        headers: csrfHeader,
        metadata: { filename: item.name },
        chunkSize: PIECE_BYTES,
        retryDelays: null,
        fingerprint: async () => `${this.url}:${identity(item)}`,
        removeFingerprintOnSuccess: true,
        // tus would start the file afresh after any refused HEAD, even one that an outage caused.
        onAfterResponse(_request, response) {
          if (response.getStatus() >= 500 || response.getStatus() === 401) throw Object.assign(new Error(), { response });
        },
        onProgress: (bytes) => this.#inFlight.set(group, bytes),
        onChunkComplete: () => (this.trouble = null),
        onSuccess: () => resolve(null),
        onError(error) {
          const response = error.originalResponse ?? error.causingError?.response;
          resolve(failure(response?.getStatus() ?? 0, response?.getBody()));
        },
      });
      upload.findPreviousUploads().then(([previous]) => {
        if (previous) upload.resumeFromPreviousUpload(previous);
        upload.start();
      });
    });
  }
}

function failure(status, body) {
  if (status === 401) return { status, message: "You were signed out. Sign in, and add the same files to the batch." };
  try {
    const { code, message } = JSON.parse(body).error;
    // The piece before was stored but its answer was lost, so the next try has to ask for the offset.
    return { status: code === "wrong_offset" ? 0 : status, message };
  } catch {
    return { status, message: status ? `The server answered ${status}.` : "The connection is lost." };
  }
}
