// A draft is the examiner's answer so far: {hand, ppi, slots, selected}. It has one slot for each finger of the hand, from
// left to right in the upright slap, so two boxes can never share a label. A slot holds a box, ABSENT or UNDECIDED.
// Every edit returns a new draft.

import { frame, turned } from "./box.js";

export const ABSENT = "absent";
export const UNDECIDED = "undecided";

/** For each hand, its fingers {position, name} from left to right. */
export const HANDS = JSON.parse(document.getElementById("editor").dataset.hands);

const BOTH_INDEXES_CODE = 46;
/** From the centre of one finger to that of the next, in finger widths. */
const FINGER_SPACING = 1.15;
const RESOLUTIONS = [500, 1000, 250];
const USUAL_FINGER_INCHES = { width: 0.55, height: 0.85 };

export const isBox = (slot) => typeof slot === "object";
export const boxes = (draft) => draft.slots.filter(isBox);
export const fingerName = (draft, index) => HANDS[draft.hand][index].name;
export const colourClass = (draft, index) => `finger-${HANDS[draft.hand][index].position}`;

/** A finger that the model did not find starts as absent, so that agreeing with the model is always one key. */
export function draftOf(slap) {
  const hand = slap.hand ?? (slap.code === BOTH_INDEXES_CODE ? "indexes" : "right");
  const unfound = slap.fingers.length ? ABSENT : UNDECIDED;
  const slots = HANDS[hand].map(({ position }) => slap.fingers.find((each) => each.position === position) ?? unfound);
  const doubt = slots.map((slot) => (isBox(slot) ? slot.confidence : 0));
  return { hand, ppi: slap.ppi ?? RESOLUTIONS[0], slots, selected: doubt.indexOf(Math.min(...doubt)) };
}

/** What the API takes. */
export function answerOf(draft) {
  const fingers = draft.slots.flatMap((slot, index) => {
    const { cx, cy, width, height, angle } = slot;
    return isBox(slot) ? [{ position: HANDS[draft.hand][index].position, cx, cy, width, height, angle }] : [];
  });
  return { hand: draft.hand === "indexes" ? null : draft.hand, ppi: draft.ppi, fingers };
}

/** Why the draft cannot be accepted yet, or null. */
export function objection(draft) {
  if (!boxes(draft).length) return "Add a box (N), or reject the image if it is no slap (Shift+Delete).";
  const open = draft.slots.indexOf(UNDECIDED);
  return open < 0 ? null : `The ${fingerName(draft, open)} has no box. Add one (N) or mark it absent (X).`;
}

export function select(draft, index) {
  return index < draft.slots.length ? { ...draft, selected: index } : draft;
}

export function fill(draft, slot) {
  return { ...draft, slots: draft.slots.with(draft.selected, slot) };
}

export function reshape(draft, change) {
  const slot = draft.slots[draft.selected];
  return isBox(slot) ? fill(draft, change(slot)) : draft;
}

/** Gives the selected finger, or else the first without one, a box beside its nearest neighbour's. */
export function add(draft, place) {
  const { ppi } = draft;
  const index = isBox(draft.slots[draft.selected]) ? draft.slots.findIndex((slot) => !isBox(slot)) : draft.selected;
  if (index < 0) return draft;
  const [nearest] = [...draft.slots.keys()]
    .filter((other) => isBox(draft.slots[other]))
    .sort((a, b) => Math.abs(a - index) - Math.abs(b - index));
  const chosen = select(draft, index);
  if (nearest === undefined) {
    return fill(chosen, { ...place, width: USUAL_FINGER_INCHES.width * ppi, height: USUAL_FINGER_INCHES.height * ppi });
  }
  const { width, height, angle } = draft.slots[nearest];
  const centre = frame(draft.slots[nearest]).transformPoint({ x: (index - nearest) * width * FINGER_SPACING, y: 0 });
  return fill(chosen, { cx: centre.x, cy: centre.y, width, height, angle });
}

/** Gives the selected box another finger's label, and that finger's box this label. */
export function relabel(draft, index) {
  if (index >= draft.slots.length) return draft;
  const slots = draft.slots.with(index, draft.slots[draft.selected]).with(draft.selected, draft.slots[index]);
  return { ...draft, slots, selected: index };
}

/** Moves every box one label on, which mends a missing finger that was looked for at the wrong end. */
export function shiftLabels(draft, by) {
  const count = draft.slots.length;
  const slots = draft.slots.map((_, index) => draft.slots[(index - by + count) % count]);
  return { ...draft, slots, selected: (draft.selected + by + count) % count };
}

export function withHand(draft, hand) {
  const count = HANDS[hand].length;
  const kept = count === draft.slots.length ? draft.slots : boxes(draft);
  const slots = Array.from({ length: count }, (_, index) => kept[index] ?? UNDECIDED);
  return { ...draft, hand, slots, selected: Math.min(draft.selected, count - 1) };
}

export function otherResolution(draft) {
  return { ...draft, ppi: RESOLUTIONS[(RESOLUTIONS.indexOf(draft.ppi) + 1) % RESOLUTIONS.length] };
}

function reversed(draft) {
  return { ...draft, slots: draft.slots.toReversed(), selected: draft.slots.length - 1 - draft.selected };
}

export function swapHand(draft) {
  return draft.slots.length === 2 ? reversed(draft) : withHand(draft, draft.hand === "right" ? "left" : "right");
}

/** The tips are at the other end, so left and right change places too. */
export function turnOver(draft) {
  return reversed({ ...draft, slots: draft.slots.map((slot) => (isBox(slot) ? turned(slot, 180) : slot)) });
}
