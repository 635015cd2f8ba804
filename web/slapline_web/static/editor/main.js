// Wires the editor to its page.

import { byId, warn } from "../dom.js";
import { COMMANDS } from "./commands.js";
import { select, withHand } from "./draft.js";
import { Editor } from "./editor.js";
import { listKeys, listenToKeys } from "./keyboard.js";
import { listenToPointer } from "./pointer.js";

const root = byId("editor");
const editor = new Editor({ slapId: root.dataset.slap, filter: JSON.parse(root.dataset.filter) });

root.addEventListener("click", (event) => {
  const { command, index = 0, hand, slot } = event.target.closest("button")?.dataset ?? {};
  if (!editor.opened || !(command || hand || slot)) return;
  const { opened } = editor;
  // After a click, Enter must accept the slap and not press that button again.
  if (event.detail) byId("stage").focus();
  if (COMMANDS[command]?.verdict && (event.detail > 1 || !editor.takesVerdict)) return;
  if (command) COMMANDS[command].run(editor, { index: Number(index), step: 1 });
  else opened.edit(hand ? withHand(opened.draft, hand) : select(opened.draft, Number(slot)));
  editor.draw();
});

byId("tools").addEventListener("input", () => {
  editor.view.tone(byId("contrast").valueAsNumber, byId("brightness").valueAsNumber);
  editor.draw();
});

byId("reject").addEventListener("submit", ({ submitter }) => submitter.value === "reject" && editor.reject());

for (const retry of document.querySelectorAll("[data-retry]")) {
  retry.addEventListener("click", () => {
    warn();
    if (retry.dataset.retry === "all") editor.queue.forgetPassed();
    editor.goOn();
  });
}

for (const type of ["keydown", "pointermove", "focus"]) addEventListener(type, () => editor.noteActivity());
addEventListener("beforeunload", (event) => editor.hasUnsavedWork && event.preventDefault());
// A page that the Back button restores has let go of its slaps.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
new ResizeObserver(() => editor.draw()).observe(byId("stage"));

listKeys(byId("keys"));
listenToKeys(editor);
listenToPointer(byId("stage"), editor);
editor.goOn();
