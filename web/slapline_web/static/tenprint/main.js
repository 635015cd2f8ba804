// The review of one tenprint: show the proposed order, take the examiner's changes, save the decision, go on.

import { byId, keyOf, warn } from "../dom.js";
import { adviceOn, causeOf, GLANCE_MILLISECONDS, isLost, isUnanswered, passTenprint, releaseHold, RENEWAL_MILLISECONDS, request } from "../editor/requests.js";
import { draw, printsAt } from "./drawing.js";
import * as orders from "./order.js";

const POSITIONS = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10];
const KEYS = { Enter: "accept", P: "pass", H: "hand", E: "exclude", X: "absent", N: "recapture", R: "reset", ArrowLeft: "previous", ArrowRight: "next" };
const VERDICTS = ["accept", "pass"];

const tenprint = JSON.parse(byId("tenprint").dataset.state);
const { prints } = tenprint;
for (const print of prints) print.alone = prints.filter((other) => other.impression === print.impression).length === 1;
const path = `/tenprints/${tenprint.id}`;
const proposal = orders.proposed(tenprint);

let order = proposal;
let selection = firstSelection();
/** "glancing" until the prints have been on screen for a moment; then "open", "saving", "lost" or "done". */
let phase = "glancing";
let heldUntil = null;
let renewedAt = 0;

const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const button = (command) => document.querySelector(`[data-command="${command}"]`);

/** Every print in the order on screen, and every position that has none. */
function selections() {
  return POSITIONS.flatMap((position) => {
    const indexes = printsAt(order, position);
    return (indexes.length ? indexes : [null]).map((index) => ({ position, index }));
  });
}

function firstSelection() {
  return selections().find(({ position }) => tenprint.checks[position] === "contradicted") ?? selections()[0];
}

function step(by) {
  const all = selections();
  selection = all.at((all.findIndex((each) => isSame(each, selection)) + by) % all.length);
}

function editPrint(change) {
  if (selection.index !== null) order = change(selection.index);
}

const COMMANDS = {
  accept,
  pass,
  previous: () => step(-1),
  next: () => step(1),
  move: (to) => editPrint((index) => orders.move(prints, order, index, to)),
  hand: () => editPrint((index) => orders.otherHand(prints, order, index)),
  exclude: () => editPrint((index) => orders.toggleExcluded(order, index)),
  absent: () => (order = orders.toggleAbsent(order, selection.position)),
  recapture: () => (order = orders.toggleRecapture(order, selection.position)),
  reset: () => (order = isSame(order, proposal) ? orders.asTaken(tenprint) : proposal),
};

function run(command, argument) {
  if (phase === "saving" || phase === "done" || (phase === "glancing" && VERDICTS.includes(command))) return;
  COMMANDS[command](argument);
  refresh();
}

function refresh() {
  // The selection follows its print.
  const { position, index } = selection;
  selection = index === null ? selections().find((each) => each.position === position) : { position: order.places[index].position, index };
  draw(tenprint, order, selection);
  const labels = { saving: "Saving…", lost: "Open it again" };
  button("accept").firstChild.textContent = labels[phase] ?? (isSame(order, proposal) ? "Accept this order" : "Save this order");
  button("reset").firstChild.textContent = isSame(order, proposal) ? "As taken" : "As proposed";
  for (const command of VERDICTS) button(command).setAttribute("aria-disabled", phase !== "open" && phase !== "lost");
}

async function accept() {
  if (phase === "lost") return location.reload();
  phase = "saving";
  warn();
  try {
    await request("POST", `${path}/decisions`, orders.answerOf(tenprint, order));
    leave();
  } catch (error) {
    const outcome = isUnanswered(error) ? "may not have been saved" : "was not saved";
    const advice = isLost(error) || error.status === 422 ? "" : adviceOn(error);
    warn(`The order ${outcome}. ${causeOf(error)} ${advice}`);
    phase = isLost(error) ? "lost" : "open";
    refresh();
  }
}

function pass() {
  if (phase === "open" && !isSame(order, proposal) && !confirm("Leave this tenprint without saving your changes?")) return;
  passTenprint(tenprint.id);
  leave();
}

function leave() {
  phase = "done";
  location.replace(tenprint.next);
}

/** Only activity keeps the tenprint held, so that it returns to the queue when the examiner walks away. */
async function renewHold() {
  if (Date.now() - renewedAt < RENEWAL_MILLISECONDS || phase === "lost") return;
  renewedAt = Date.now();
  let problem = null;
  try {
    const hold = await request("PUT", `${path}/hold`);
    heldUntil = hold.held_until;
    if (hold.revision !== tenprint.revision) problem = "The tenprint has changed since this page was opened.";
  } catch (error) {
    if (isLost(error)) problem = error.message;
  }
  if (!problem || phase === "saving" || phase === "done") return;
  warn(problem);
  phase = "lost";
  refresh();
}

document.addEventListener("keydown", (event) => {
  const isTaken = event.target.matches("select") || (event.key === "Enter" && event.target.matches("a, button"));
  if (isTaken || event.altKey || event.ctrlKey || event.metaKey) return;
  const digit = /^(?:Digit|Numpad)(\d)$/.exec(event.code);
  const command = digit ? "move" : KEYS[keyOf(event)];
  if (!command) return;
  event.preventDefault();
  if (!event.repeat || command === "previous" || command === "next") run(command, digit && (Number(digit[1]) || 10));
});

byId("tenprint").addEventListener("click", (event) => {
  const { command, print, position } = event.target.closest("button")?.dataset ?? {};
  if (!command && !position) return;
  // After a click, Enter must accept the order and not press that button again.
  if (event.detail) document.querySelector("main").focus();
  if (command) return run(command);
  selection = { position: Number(position), index: print === undefined ? null : Number(print) };
  refresh();
});

byId("destination").addEventListener("change", ({ target }) => run("move", Number(target.value)));
for (const type of ["keydown", "pointermove", "focus"]) addEventListener(type, renewHold);
addEventListener("beforeunload", (event) => phase === "open" && !isSame(order, proposal) && event.preventDefault());
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
addEventListener("pagehide", () => heldUntil && releaseHold(path, heldUntil));

refresh();
renewHold();
const images = prints.filter(({ image }) => image).map(({ image }) => Object.assign(new Image(), { src: image }));
const loaded = await Promise.allSettled(images.map((image) => image.decode()));
if (loaded.some(({ status }) => status === "rejected")) {
  warn("Some of the prints could not be loaded.");
  phase = "lost";
}
await new Promise((resolve) => setTimeout(resolve, GLANCE_MILLISECONDS));
if (phase === "glancing") phase = "open";
refresh();
