// Draws the slap on a canvas, and its boxes and their handles over it as SVG, in the stage's own pixels.

import { shape } from "../dom.js";
import { wrap } from "./box.js";
import { colourClass, fingerName, isBox } from "./draft.js";

const TURN_HANDLE_REACH = 50;
const LETTER_WIDTH = 7.2;
const TAG_PADDING = 8;
const SIDES = [-1, 0, 1].flatMap((x) => [-1, 0, 1].map((y) => ({ x, y }))).filter(({ x, y }) => x || y);

function drawPicture(canvas, { picture, slap }, view) {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  canvas.style.filter = view.filter;
  const context = canvas.getContext("2d");
  context.setTransform(new DOMMatrix().scale(devicePixelRatio).multiply(view.matrix));
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, slap.width, slap.height);
}

function handles(x, y) {
  const top = -y - TURN_HANDLE_REACH;
  return [
    shape("line", { class: "stalk", y1: top + 14, y2: top }),
    ...SIDES.map((side) =>
      shape("rect", {
        class: "handle",
        x: side.x * x - 5,
        y: side.y * y - 5,
        width: 10,
        height: 10,
        "data-x": side.x,
        "data-y": side.y,
      }),
    ),
    shape("circle", { class: "handle turn", cy: top, r: 7 }),
  ];
}

function outline(box, index, draft, view) {
  const centre = view.matrix.transformPoint({ x: box.cx, y: box.cy });
  const [x, y] = [(box.width * view.zoom) / 2, (box.height * view.zoom) / 2];
  const selected = index === draft.selected;
  const name = fingerName(draft, index);
  const half = (name.length * LETTER_WIDTH) / 2 + TAG_PADDING;
  const turn = wrap(view.turn - box.angle);
  const sides = { x: -x, y: -y, width: 2 * x, height: 2 * y };
  return shape(
    "g",
    {
      class: `outline ${colourClass(draft, index)}${selected ? " selected" : ""}`,
      "data-slot": index,
      transform: `translate(${centre.x} ${centre.y}) rotate(${turn})`,
    },
    shape("rect", { class: "halo", ...sides }),
    shape("rect", { class: "body", ...sides }),
    shape("path", { class: "tip", d: `M${-x} ${-y}H-11L0 ${-y - 13}L11 ${-y}H${x}v3H${-x}z` }),
    // Beyond the tip, where it hides no crease.
    shape(
      "g",
      { class: "tag", transform: `translate(0 ${-y - 26}) rotate(${Math.abs(turn) > 90 ? 180 : 0})` },
      shape("rect", { x: -half, y: -10, width: 2 * half, height: 20, rx: 4 }),
      shape("text", {}, name),
    ),
    ...(selected ? handles(x, y) : []),
  );
}

export function drawStage(stage, opened, view) {
  const { draft } = opened;
  drawPicture(stage.querySelector("canvas"), opened, view);
  const selectedLast = [...draft.slots.keys()].sort((a, b) => (a === draft.selected) - (b === draft.selected));
  const shown = selectedLast.filter((index) => view.showsBoxes && isBox(draft.slots[index]));
  stage.querySelector("svg").replaceChildren(...shown.map((index) => outline(draft.slots[index], index, draft, view)));
}
