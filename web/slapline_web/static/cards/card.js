// Moving the boxes of a stored card.

import { api } from "../api.js";
import { byId } from "../dom.js";
import { Board, alertWith, onSave, turned } from "./board.js";

const { tenprint, back } = byId("panel").dataset;
const path = `/tenprints/${tenprint}/card`;
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

function contentOf(box) {
  if (box.amputated) return "amputated";
  return box.empty ? "empty" : "print";
}

async function start() {
  const picture = Object.assign(new Image(), { src: `/api/v1${path}/image` });
  const [card] = await Promise.all([api("GET", path), picture.decode()]);
  const { ppi } = card;
  const pivot = ["cx", "cy"].map((axis) => mean(card.boxes.map((box) => box[axis])) / ppi);
  byId("angle").value = Number(card.boxes[0].angle.toFixed(2));

  const board = new Board();
  const firstAngle = board.angle;
  for (const box of card.boxes) {
    const [x, y] = turned([box.cx / ppi, box.cy / ppi], firstAngle, pivot);
    const [width, height] = [box.width / ppi, box.height / ppi];
    const { empty, amputated } = box;
    board.boxes.set(box.position, { left: x - width / 2, top: y - height / 2, width, height, empty, amputated });
  }
  const first = new Map(board.boxes);

  /** The box as the API takes it. One that was not touched goes back as it came, so that it counts as unmoved. */
  function onPage({ name, ...stored }) {
    const box = board.boxes.get(stored.position);
    const { empty, amputated } = box;
    const isUnmoved = ["left", "top", "width", "height"].every((side) => box[side] === first.get(stored.position)[side]);
    if (isUnmoved && board.angle === firstAngle) return { ...stored, empty, amputated };
    const [x, y] = turned([box.left + box.width / 2, box.top + box.height / 2], -board.angle, pivot);
    const [width, height] = [Math.round(box.width * ppi), Math.round(box.height * ppi)];
    return { position: stored.position, cx: x * ppi, cy: y * ppi, width, height, angle: board.angle, empty, amputated };
  }

  board.addEventListener("change", () => (byId("holds").value = contentOf(board.boxes.get(board.selected))));
  byId("holds").addEventListener("change", ({ target }) => {
    const content = { empty: target.value !== "print", amputated: target.value === "amputated" };
    board.boxes.set(board.selected, { ...board.boxes.get(board.selected), ...content });
    board.draw();
  });
  byId("together").addEventListener("change", ({ target }) => (board.movesAll = target.checked));
  byId("together").checked = false;
  onSave(async () => {
    await api("PUT", path, { revision: card.revision, boxes: card.boxes.map(onPage) });
    location.assign(back);
  });
  board.show(picture, card.page_width / ppi, card.page_height / ppi, pivot);
}

start().catch(alertWith);
