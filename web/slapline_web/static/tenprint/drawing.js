// Draws an order: the ten fingers, each with its prints side by side, and the selected finger close up.

import { byId, element, shape } from "../dom.js";
import { describe, isOut, kindOf } from "./order.js";

/** The part of the view around the finger's middle that is shown, in pixels at 500 ppi. */
const VIEW_BOX = "-230 -290 460 580";
const CHECK_TONES = { confirmed: "good", contradicted: "bad" };

function picture({ image, width, height, placement: [[a, c, e], [b, d, f]] }) {
  const shown = image ? [shape("image", { href: image, width, height, transform: `matrix(${a} ${b} ${c} ${d} ${e} ${f})` })] : [];
  return shape("svg", { viewBox: VIEW_BOX, "aria-hidden": true }, ...shown);
}

function caption(print, place, out) {
  if (out) return `${kindOf(print)}, excluded`;
  if (!print.image) return `${kindOf(print)}, not read`;
  return place.position === print.position ? kindOf(print) : `${kindOf(print)}, from ${print.position}`;
}

/** The indexes of the prints that stand at a position. */
export const printsAt = (order, position) => [...order.places.keys()].filter((index) => order.places[index].position === position);

function printButton(tenprint, order, index, selection) {
  const [print, place, out] = [tenprint.prints[index], order.places[index], isOut(order, index)];
  const button = element("button", { className: "print", tabIndex: -1 }, picture(print), element("span", {}, caption(print, place, out)));
  Object.assign(button.dataset, { print: index, position: place.position });
  button.classList.toggle("moved", place.position !== print.position);
  button.classList.toggle("out", out);
  button.setAttribute("aria-pressed", index === selection.index);
  return button;
}

function printsOf(tenprint, order, position, selection) {
  const buttons = printsAt(order, position).map((index) => printButton(tenprint, order, index, selection));
  if (buttons.length) return buttons;
  const empty = element("button", { className: "print none", tabIndex: -1 }, "No print");
  empty.dataset.position = position;
  empty.setAttribute("aria-pressed", position === selection.position);
  return [empty];
}

function badge(tenprint, order, position) {
  if (order.absent.includes(position)) return [element("span", { className: "badge info" }, "absent")];
  if (order.recapture.includes(position)) return [element("span", { className: "badge warn" }, "new capture")];
  const check = tenprint.checks[position];
  return check ? [element("span", { className: `badge ${CHECK_TONES[check] ?? ""}` }, check)] : [];
}

/** `selection` is {position, index}. Its index is null at a position without prints. */
export function draw(tenprint, order, selection) {
  const fingers = Object.keys(tenprint.names).map(Number).map((position) =>
    element(
      "li",
      { className: `finger-${position}` },
      element("p", {}, element("span", { className: "position" }, position), ` ${tenprint.names[position]}`),
      element("div", { className: "side-by-side" }, ...printsOf(tenprint, order, position, selection)),
      element("p", {}, ...badge(tenprint, order, position)),
    ),
  );
  byId("fingers").replaceChildren(...fingers);
  byId("chosen").textContent = `${selection.position} ${tenprint.names[selection.position]}`;
  byId("close-up").className = `side-by-side finger-${selection.position}`;
  byId("close-up").replaceChildren(...printsOf(tenprint, order, selection.position, selection));
  byId("destination").value = selection.position;
  byId("destination").disabled = selection.index === null;
  byId("changes").replaceChildren(...describe(tenprint, order).map((sentence) => element("li", {}, sentence)));
}
