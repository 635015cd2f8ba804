// The words and buttons around the stage.

import { byId, element } from "../dom.js";

const button = (command) => document.querySelector(`[data-command="${command}"]`);

function link(anchor, text, url) {
  Object.assign(anchor, { textContent: text, href: url });
}

/** What stays the same while a slap is open. */
export function describe({ slap }) {
  link(byId("source"), slap.source, slap.page);
  const standing = slap.reviewed ? "reviewed before" : `confidence ${Math.round(slap.confidence * 100)}%`;
  byId("facts").textContent = [slap.code && `position ${slap.code}`, slap.batch_name, standing].filter(Boolean).join(" · ");
  const messages = slap.reasons.map(({ message }) => message);
  byId("reasons").replaceChildren(...messages.map((message) => element("li", {}, message)));
  byId("doubts").hidden = !messages.length;
  Object.assign(byId("card-boxes"), { href: slap.card_boxes ?? "", hidden: !slap.card_boxes });
}

/** What follows the draft and the view. */
export function reflect(opened, view) {
  const { draft } = opened;
  for (const choice of document.querySelectorAll("[data-hand]")) {
    choice.setAttribute("aria-pressed", choice.dataset.hand === draft.hand);
  }
  button("undo").disabled = !opened.canUndo;
  button("redo").disabled = !opened.canRedo;
  button("boxes").setAttribute("aria-pressed", !view.showsBoxes);
  byId("accept").textContent = opened.changed ? "Save correction" : "Accept";
  byId("ppi").textContent = `${draft.ppi} ppi`;
  byId("zoom").textContent = `${Math.round(view.zoom * 100)}%`;
  byId("contrast").value = view.contrast;
  byId("brightness").value = view.brightness;
}

export function allowVerdict(allowed) {
  for (const each of document.querySelectorAll(".verdict button")) each.setAttribute("aria-disabled", !allowed);
}

export function confirmSaved({ slap }, verb) {
  byId("verb").textContent = verb;
  link(byId("last"), slap.source, slap.editor);
}

/** Covers the stage when there is no slap to show. `name` is that of a [data-curtain], or null to uncover it. */
export function curtain(name) {
  for (const each of document.querySelectorAll("[data-curtain]")) each.hidden = each.dataset.curtain !== name;
  for (const each of [byId("stage"), byId("tools"), byId("panel")]) each.inert = name !== null;
  if (name === null) return;
  byId("source").textContent = byId("facts").textContent = "";
  document.querySelector(`[data-curtain="${name}"] .primary[data-retry]`)?.focus();
}
