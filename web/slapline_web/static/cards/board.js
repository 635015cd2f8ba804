// A scan with upright boxes on it, which are drawn, moved and resized. The scan turns under the boxes, about a pivot.
// All lengths are in inches. A box is { left, top, width, height }, and `empty` if it holds no print.

import { byId, shape, warn } from "../dom.js";

const SIDES = ["left", "top", "width", "height"];
const CANVAS_SIDE = 1800;
const SMALLEST_SIDE = 0.5;
const KEY_STEP = 0.02;
const HANDLE_RADIUS = 0.07;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

/** Shows an error above the page, or hides the last one. */
export function alertWith(error) {
  warn(error instanceof TypeError ? "The server does not answer. Try again." : error?.message);
  if (error) byId("alert").scrollIntoView({ block: "nearest" });
}

/** A point after a clockwise turn about the pivot. */
export function turned([x, y], degrees, [pivotX, pivotY]) {
  const [cos, sin] = [Math.cos, Math.sin].map((part) => part((degrees * Math.PI) / 180));
  return [pivotX + (x - pivotX) * cos - (y - pivotY) * sin, pivotY + (x - pivotX) * sin + (y - pivotY) * cos];
}

const cornersOf = ({ left, top, width, height }) => [
  [left, top],
  [left + width, top],
  [left + width, top + height],
  [left, top + height],
];

function around(points) {
  const [xs, ys] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return { left, top, width: Math.max(...xs) - left, height: Math.max(...ys) - top };
}

/** It sends "change" whenever it has been redrawn, and "placed" when a drag has given the selected box new sides. */
export class Board extends EventTarget {
  /** By position code. */
  boxes = new Map();
  /** Whether a drag on bare paper draws the selected box, if that does not exist yet. */
  mayDraw = false;
  movesAll = false;
  canvas = byId("board").querySelector("canvas");
  #svg = byId("board").querySelector("svg");
  #scan = null;
  #drag = null;

  constructor() {
    super();
    this.#svg.addEventListener("pointerdown", (event) => this.#startDrag(event));
    this.#svg.addEventListener("pointermove", (event) => this.#continueDrag(event));
    this.#svg.addEventListener("lostpointercapture", () => this.#endDrag());
    byId("board").addEventListener("keydown", (event) => this.#nudge(event));
    byId("position").addEventListener("change", () => this.draw());
    for (const side of SIDES) byId(side).addEventListener("change", () => this.#takeField(side));
    byId("angle").addEventListener("change", () => this.#drawScan());
    byId("quarter-turn").addEventListener("click", () => {
      byId("angle").value = Number(((this.angle + 90) % 360).toFixed(2));
      this.#drawScan();
    });
  }

  get selected() {
    return Number(byId("position").value);
  }

  set selected(position) {
    byId("position").value = position;
  }

  /** Degrees by which the scan is turned clockwise. */
  get angle() {
    return byId("angle").valueAsNumber || 0;
  }

  /** The rectangle around the turned scan, which is all that is shown. */
  get view() {
    const { width, height, pivot } = this.#scan;
    return around(cornersOf({ left: 0, top: 0, width, height }).map((corner) => turned(corner, this.angle, pivot)));
  }

  show(picture, width, height, pivot) {
    this.#scan = { picture, width, height, pivot };
    this.#drawScan();
  }

  draw() {
    this.#svg.replaceChildren();
    // The selected box comes last, so that it can be grabbed where boxes overlap.
    const inOrder = [...this.boxes].sort(([a], [b]) => (a === this.selected) - (b === this.selected));
    for (const [position, box] of inOrder) {
      const group = this.#svg.appendChild(shape("g", { "data-position": position }));
      group.classList.toggle("unprinted", Boolean(box.empty));
      group.append(shape("rect", { x: box.left, y: box.top, width: box.width, height: box.height }));
      group.append(shape("text", { x: box.left + 0.1, y: box.top + 0.3 }, position));
      if (position !== this.selected) continue;
      group.classList.add("selected");
      group.append(...cornersOf(box).map(([cx, cy], corner) => shape("circle", { cx, cy, r: HANDLE_RADIUS, "data-corner": corner })));
    }
    const box = this.boxes.get(this.selected);
    for (const side of SIDES) byId(side).value = box ? Number(box[side].toFixed(2)) : "";
    this.dispatchEvent(new Event("change"));
  }

  #drawScan() {
    if (!this.#scan) return;
    const { picture, width, height, pivot } = this.#scan;
    const view = this.view;
    const scale = CANVAS_SIDE / Math.max(view.width, view.height);
    Object.assign(this.canvas, { width: view.width * scale, height: view.height * scale });
    const context = this.canvas.getContext("2d", { willReadFrequently: true });
    context.fillStyle = "#fff";
    context.fillRect(0, 0, this.canvas.width, this.canvas.height);
    context.imageSmoothingQuality = "high";
    context.scale(scale, scale);
    context.translate(pivot[0] - view.left, pivot[1] - view.top);
    context.rotate((this.angle * Math.PI) / 180);
    context.drawImage(picture, -pivot[0], -pivot[1], width, height);
    this.#svg.setAttribute("viewBox", SIDES.map((side) => view[side]).join(" "));
    this.draw();
  }

  #takeField(side) {
    const value = byId(side).valueAsNumber;
    if (!Number.isNaN(value)) {
      const box = this.boxes.get(this.selected) ?? { left: 0, top: 0, width: 1, height: 1 };
      const isSize = side === "width" || side === "height";
      this.boxes.set(this.selected, { ...box, [side]: isSize ? Math.max(value, SMALLEST_SIDE) : value });
    }
    this.draw();
  }

  #pointOf(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.#svg.getScreenCTM().inverse());
    return [x, y];
  }

  #startDrag(event) {
    if (event.button !== 0) return;
    const point = this.#pointOf(event);
    const { corner } = event.target.dataset;
    const position = event.target.closest("g")?.dataset.position;
    const before = this.boxes.get(this.selected);
    if (corner !== undefined) {
      this.#drag = { anchor: cornersOf(before)[(Number(corner) + 2) % 4], before };
    } else if (this.mayDraw && !before) {
      this.#drag = { anchor: point, position };
    } else if (position) {
      this.selected = position;
      this.#drag = { last: point };
    } else {
      return;
    }
    this.#svg.setPointerCapture(event.pointerId);
    this.draw();
  }

  #continueDrag(event) {
    if (!this.#drag) return;
    const point = this.#pointOf(event);
    const { anchor, last, before } = this.#drag;
    if (anchor) {
      this.boxes.set(this.selected, { ...before, ...around([anchor, point]) });
    } else {
      this.#shift(point[0] - last[0], point[1] - last[1]);
      this.#drag.last = point;
    }
    this.draw();
  }

  #endDrag() {
    const { anchor, before, position } = this.#drag ?? {};
    const box = this.boxes.get(this.selected);
    this.#drag = null;
    if (!anchor) return;
    if (box && Math.min(box.width, box.height) >= SMALLEST_SIDE) {
      this.dispatchEvent(new CustomEvent("placed", { detail: { isNew: !before } }));
    } else if (before) {
      this.boxes.set(this.selected, before);
    } else {
      // That was a click, which selects the box under it.
      this.boxes.delete(this.selected);
      this.selected = position ?? this.selected;
    }
    this.draw();
  }

  #nudge(event) {
    const direction = ARROWS[event.key];
    if (!direction) return;
    event.preventDefault();
    const step = event.shiftKey ? 10 * KEY_STEP : KEY_STEP;
    this.#shift(direction[0] * step, direction[1] * step);
    this.draw();
  }

  #shift(across, down) {
    for (const [position, box] of this.boxes) {
      if (this.movesAll || position === this.selected) {
        this.boxes.set(position, { ...box, left: box.left + across, top: box.top + down });
      }
    }
  }
}

/** Runs `save` when the panel is submitted, one at a time, and shows its error. */
export function onSave(save) {
  const panel = byId("panel");
  const button = panel.querySelector("button.primary");
  // Enter in a box's field takes the number, and must not save half-done work.
  panel.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.target.type !== "number") return;
    event.preventDefault();
    event.target.dispatchEvent(new Event("change"));
  });
  panel.addEventListener("submit", async (event) => {
    event.preventDefault();
    button.disabled = true;
    alertWith(null);
    await save().catch(alertWith);
    button.disabled = false;
  });
}
