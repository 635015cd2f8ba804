import { answerOf, draftOf } from "./draft.js";

const substance = ({ hand, ppi, slots }) => JSON.stringify([hand, ppi, slots]);
const differ = (one, other) => substance(one) !== substance(other);

/** One slap on the examiner's desk: its record, its picture, and the draft with its undo history. */
export class Sheet {
  /** Why the last attempt to save it failed. */
  trouble = null;
  #past = [];
  #future = [];
  #gesture = null;

  constructor(slap, picture) {
    this.slap = slap;
    this.picture = picture;
    this.original = this.draft = draftOf(slap);
  }

  get changed() {
    return differ(this.draft, this.original);
  }

  get canUndo() {
    return this.#past.length > 0;
  }

  get canRedo() {
    return this.#future.length > 0;
  }

  get answer() {
    return { revision: this.slap.revision, ...answerOf(this.draft) };
  }

  /** Edits that follow one another under the same `gesture`, such as a drag or a held key, are undone together. */
  edit(draft, gesture = Symbol()) {
    if (differ(draft, this.draft)) {
      if (gesture !== this.#gesture) this.#past.push(this.draft);
      this.#gesture = gesture;
      this.#future = [];
    }
    this.draft = draft;
  }

  undo() {
    this.#step(this.#past, this.#future);
  }

  redo() {
    this.#step(this.#future, this.#past);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push(this.draft);
    this.draft = from.pop();
    this.#gesture = null;
  }
}
