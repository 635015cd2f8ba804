// The course of a review: show a slap, take the examiner's verdict, save it, go on.
//
// A verdict must fall on the slap that the examiner has looked at. So a slap stays on screen until its verdict is saved,
// another takes its place only when the examiner asks, and a slap that has only just appeared takes no verdict.

import { byId, warn } from "../dom.js";
import { drawCrops } from "./crops.js";
import { boxes, objection } from "./draft.js";
import { allowVerdict, confirmSaved, curtain, describe, reflect } from "./panel.js";
import { Queue, TenprintTurn } from "./queue.js";
import { adviceOn, causeOf, GLANCE_MILLISECONDS, isLost, isUnanswered } from "./requests.js";
import { drawStage } from "./stage.js";
import { View } from "./view.js";

export class Editor {
  /** The slap that takes edits. It is null while one is being fetched or saved. */
  opened = null;
  view = new View(byId("stage"));
  #busy = false;
  #saving = false;
  #done = 0;
  #glanceTimer = null;

  /** With `slapId` it corrects that slap and returns to its page. Otherwise it works through the queue. */
  constructor({ slapId, filter }) {
    this.slapId = slapId;
    this.queue = new Queue(filter);
  }

  get hasUnsavedWork() {
    return this.#saving || Boolean(this.opened?.changed);
  }

  /** Whether the examiner has had time to see the slap, or has already worked on it. */
  get takesVerdict() {
    return this.opened !== null && (this.#glanceTimer === null || this.opened.changed);
  }

  async goOn() {
    if (this.#busy) return;
    this.#busy = true;
    this.opened = null;
    try {
      const next = await (this.slapId ? this.queue.open(this.slapId) : this.queue.next());
      if (next instanceof TenprintTurn) return location.replace(next.page);
      this.#show(next);
    } catch (error) {
      warn(causeOf(error));
      curtain("stuck");
    }
    this.#busy = false;
  }

  #show(opened) {
    this.opened = opened;
    curtain(opened ? null : "finished");
    this.#count();
    if (!opened) return;
    clearTimeout(this.#glanceTimer);
    this.#glanceTimer = setTimeout(() => {
      this.#glanceTimer = null;
      allowVerdict(this.takesVerdict);
    }, GLANCE_MILLISECONDS);
    describe(opened);
    this.view.showsBoxes = true;
    this.view.paper = opened.paper;
    this.view.standUp(boxes(opened.draft));
    this.view.fit(opened.slap);
    byId("stage").focus();
    this.draw();
  }

  #count() {
    if (this.slapId) return;
    byId("count").textContent = `${this.#done.toLocaleString()} done · ${this.queue.waiting.toLocaleString()} in the queue`;
  }

  draw() {
    allowVerdict(this.takesVerdict);
    if (!this.opened) return;
    drawStage(byId("stage"), this.opened, this.view);
    drawCrops([...byId("crops").children], this.opened, this.view);
    reflect(this.opened, this.view);
  }

  accept() {
    const problem = objection(this.opened.draft);
    if (problem) return warn(problem);
    this.#submit("corrections", this.opened.answer, this.opened.changed ? "Corrected" : "Accepted");
  }

  askToReject() {
    byId("reject-source").textContent = this.opened.slap.source;
    byId("reject").showModal();
  }

  async reject() {
    const { opened } = this;
    if (!opened) return;
    await this.#submit("rejection", {}, "Rejected");
    // It was not saved. Without the question, the next Enter would accept the slap.
    if (this.opened === opened) this.askToReject();
  }

  pass() {
    const { opened } = this;
    if (opened.changed && !confirm("Leave this slap without saving your changes?")) return;
    warn();
    this.queue.pass(opened);
    this.opened = null;
    if (this.slapId) location.assign(opened.slap.page);
    else this.goOn();
  }

  showHelp() {
    byId("help").showModal();
  }

  /** Only activity keeps the slap held, so that it returns to the queue when the examiner walks away. */
  async noteActivity() {
    const { opened } = this;
    if (!opened || !this.queue.needsRenewal(opened)) return;
    try {
      await this.queue.renew(opened);
    } catch (error) {
      if (isLost(error) && opened === this.opened) {
        this.#lose(opened, `${opened.slap.source} went back to the queue while you were away. ${error.message}`);
      }
    }
  }

  async #submit(path, body, verb) {
    const { opened } = this;
    warn();
    this.opened = null;
    this.#saving = true;
    this.draw();
    byId("accept").textContent = "Saving…";
    try {
      await this.queue.save(opened, path, body);
    } catch (error) {
      return this.#reportFailure(opened, error);
    } finally {
      this.#saving = false;
    }
    if (this.slapId) return location.assign(opened.slap.page);
    this.#done += 1;
    confirmSaved(opened, verb);
    this.goOn();
  }

  #reportFailure(opened, error) {
    const outcome = isUnanswered(error) ? "may not have been saved" : "was not saved";
    const message = `${opened.slap.source} ${outcome}. ${causeOf(error)}`;
    if (isLost(error)) return this.#lose(opened, message);
    warn(`${message} ${adviceOn(error)}`);
    this.opened = opened;
    this.draw();
  }

  #lose(opened, message) {
    this.queue.release(opened);
    this.opened = null;
    for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
    warn(message);
    curtain("lost");
  }
}
