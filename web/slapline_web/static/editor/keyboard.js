// Turns key presses into commands, and lists the keys in the help overlay.

import { element, keyOf } from "../dom.js";
import { COMMANDS, GROUPS } from "./commands.js";

const SYNONYMS = { Backspace: "Delete", "=": "+" };
const LARGE_STEP = 5;

const BINDINGS = new Map(
  Object.values(COMMANDS).flatMap((command) =>
    command.keys.flatMap((key, index) => [
      [key, { command, index, step: 1 }],
      ...(command.stepped ? [[`Shift+${key}`, { command, index, step: LARGE_STEP }]] : []),
    ]),
  ),
);

/** Digits go by their place, since Shift changes their character. Signs ignore Shift, which some layouts need for them. */
function bindingOf(event) {
  const key = keyOf(event);
  const control = event.ctrlKey || event.metaKey ? "Ctrl+" : "";
  const shift = event.shiftKey ? "Shift+" : "";
  const byPlace = /^Digit\d$/.test(event.code) && BINDINGS.get(control + shift + event.code.at(-1));
  const isSign = /^[^A-Z0-9]$/.test(key);
  return byPlace || BINDINGS.get(control + (isSign ? "" : shift) + (SYNONYMS[key] ?? key));
}

/** Keys that a control or a dialog has its own use for stay with it. */
function isTaken(event) {
  if (event.altKey || document.querySelector("dialog[open]")) return true;
  if (event.key === "Enter") return event.target.matches("a, button, summary");
  return event.target.matches("input[type=range]") ? event.key.startsWith("Arrow") : event.target.matches("input, select");
}

export function listenToKeys(editor) {
  let gesture;
  document.addEventListener("keydown", (event) => {
    const binding = editor.opened && !isTaken(event) && bindingOf(event);
    if (!binding) return;
    event.preventDefault();
    // A key that is held down must never accept a run of slaps unseen.
    if (binding.command.verdict && (event.repeat || !editor.takesVerdict)) return;
    if (!event.repeat) gesture = Symbol();
    binding.command.run(editor, { ...binding, gesture });
    editor.draw();
  });
}

export function listKeys(container) {
  const row = ({ keys, shown = keys, label }) =>
    element("div", {}, element("dt", {}, label), element("dd", {}, ...shown.map((key) => element("kbd", {}, key))));
  for (const [title, commands] of Object.entries(GROUPS)) {
    container.append(element("section", {}, element("h3", {}, title), element("dl", {}, ...Object.values(commands).map(row))));
  }
}
