// The course of a sitting: show a slap, take the examiner's verdict, go on.

import { drawCrops } from "./crops.js";
import { boxes, objection } from "./draft.js";
import { Line } from "./line.js";
import { confirmSaved, curtain, describe, part, reflect, warn } from "./panel.js";
import { drawStage } from "./stage.js";
import { View } from "./view.js";

/** `fetch` rejects with a TypeError when it gets no answer. */
const causeOf = (error) => (error instanceof TypeError ? "The server does not answer." : error.message);

export class Editor {
  sheet = null;
  view = new View(part("stage"));
  #saving = 0;
  #done = 0;
  /** Sheets whose saving failed, with their edits. They come before the queue's. */
  #returned = [];
  #fetching = false;

  /** With `slapId` it corrects that slap and returns to its page. Otherwise it works through the queue. */
  constructor({ slapId, filter }) {
    this.slapId = slapId;
    this.line = new Line(filter);
  }

  get hasUnsavedWork() {
    return this.#saving > 0 || this.#returned.length > 0 || Boolean(this.sheet?.changed);
  }

  async goOn() {
    if (this.#fetching) return;
    this.#fetching = true;
    this.sheet = null;
    try {
      const next = this.#returned.shift() ?? (await (this.slapId ? this.line.open(this.slapId) : this.line.next()));
      this.#show(next ?? this.#returned.shift());
    } catch (error) {
      warn(causeOf(error));
      curtain("stuck");
    }
    this.#fetching = false;
  }

  #show(sheet) {
    this.sheet = sheet ?? null;
    curtain(sheet ? null : "finished");
    this.#count();
    if (!sheet) return;
    describe(sheet);
    if (sheet.trouble) warn(sheet.trouble);
    this.view.showsBoxes = true;
    this.view.standUp(boxes(sheet.draft));
    this.view.fit(sheet.slap);
    part("stage").focus();
    this.draw();
  }

  #count() {
    if (this.slapId) return;
    part("count").textContent = `${this.#done.toLocaleString()} done · ${this.line.waiting.toLocaleString()} in the queue`;
  }

  draw() {
    if (!this.sheet) return;
    drawStage(part("stage"), this.sheet, this.view);
    drawCrops([...part("crops").children], this.sheet, this.view);
    reflect(this.sheet, this.view);
  }

  accept() {
    const problem = objection(this.sheet.draft);
    if (problem) return warn(problem);
    this.#submit("corrections", this.sheet.answer, this.sheet.changed ? "Corrected" : "Accepted");
  }

  askToReject() {
    part("reject").showModal();
  }

  reject() {
    if (this.sheet) this.#submit("rejection", { revision: this.sheet.slap.revision }, "Rejected");
  }

  pass() {
    const { sheet } = this;
    if (sheet.changed && !confirm("Leave this slap without saving your changes?")) return;
    warn();
    this.line.pass(sheet);
    this.sheet = null;
    if (this.slapId) location.assign(sheet.slap.page);
    else this.goOn();
  }

  showHelp() {
    part("help").showModal();
  }

  noteActivity() {
    this.line.stayOn((slap, error) => {
      if (slap !== this.sheet?.slap) return;
      warn(`${slap.source} went back to the queue while you were away. ${error.message}`);
      this.goOn();
    });
  }

  /** The next slap is shown at once, while this one is saved behind it. */
  async #submit(path, body, verb) {
    const { sheet } = this;
    warn();
    this.sheet = null;
    this.#saving += 1;
    const saving = this.line.save(sheet, path, body).finally(() => (this.#saving -= 1));
    if (!this.slapId) this.goOn();
    try {
      await saving;
    } catch (error) {
      return this.#takeBack(sheet, error);
    }
    if (this.slapId) return location.assign(sheet.slap.page);
    this.#done += 1;
    this.#count();
    confirmSaved(sheet, verb);
  }

  #takeBack(sheet, error) {
    sheet.trouble = `${sheet.slap.source} was not saved. ${causeOf(error)}`;
    if (error.status === 409 || error.status === 404) {
      this.line.drop(sheet);
    } else {
      sheet.trouble += " Your changes are kept, for you to save again.";
      this.#returned.push(sheet);
    }
    warn(sheet.trouble);
    if (!this.sheet) this.goOn();
  }
}
