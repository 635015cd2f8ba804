// Drawing a form's boxes on a scan of a blank, which never leaves the browser.

import { api } from "../api.js";
import { byId } from "../dom.js";
import { Board, alertWith, onSave } from "./board.js";

const SNAP_REACH = 0.07;
/** Greys by which a line is darker, on average, than the palest row near it. */
const LINE_CONTRAST = 15;
const MILLIMETRES_AN_INCH = 25.4;

const board = Object.assign(new Board(), { mayDraw: true });
let picture = null;
let shownPpi = null;
let isSaved = false;

function showScan() {
  const ppi = byId("ppi").valueAsNumber;
  if (!picture || !byId("ppi").checkValidity()) return;
  // The boxes stay on their lines when the resolution is put right afterwards.
  for (const box of board.boxes.values()) for (const side in box) box[side] *= shownPpi / ppi;
  shownPpi = ppi;
  const size = [picture.width / ppi, picture.height / ppi];
  const inches = size.map((side) => side.toFixed(2)).join(" × ");
  const millimetres = size.map((side) => Math.round(side * MILLIMETRES_AN_INCH)).join(" × ");
  byId("sheet-size").textContent = `The sheet is then ${inches} inches, or ${millimetres} mm. Check this with a ruler.`;
  byId("no-scan").hidden = true;
  byId("board").hidden = byId("drawing").disabled = false;
  board.show(picture, ...size, size.map((side) => side / 2));
}

/** The place of the printed line that lies near a side of a box, or else the side's own. */
function snapped(at, start, length, isLevel) {
  const { view, canvas } = board;
  const scale = canvas.width / view.width;
  const [origin, originAlong] = isLevel ? [view.top, view.left] : [view.left, view.top];
  const first = Math.round((at - SNAP_REACH - origin) * scale);
  const [rows, along, span] = [2 * SNAP_REACH, start - originAlong, length].map((inches) => Math.round(inches * scale));
  const band = isLevel ? [along, first, span, rows] : [first, along, rows, span];
  const { data } = canvas.getContext("2d").getImageData(...band);
  const darkness = new Array(rows).fill(0);
  for (let pixel = 0; pixel < rows * span; pixel++) {
    // Red shows a light blue line best. Beyond the canvas all is transparent.
    const [red, alpha] = [data[4 * pixel], data[4 * pixel + 3]];
    darkness[isLevel ? Math.floor(pixel / span) : pixel % rows] += alpha ? (255 - red) / span : 0;
  }
  const darkest = Math.max(...darkness);
  if (darkest - Math.min(...darkness) < LINE_CONTRAST) return at;
  return origin + (first + darkness.indexOf(darkest) + 0.5) / scale;
}

board.addEventListener("placed", ({ detail }) => {
  const box = board.boxes.get(board.selected);
  const [top, bottom] = [box.top, box.top + box.height].map((y) => snapped(y, box.left, box.width, true));
  const [left, right] = [box.left, box.left + box.width].map((x) => snapped(x, box.top, box.height, false));
  board.boxes.set(board.selected, { left, top, width: right - left, height: bottom - top });
  const positions = [...byId("position").options].map((option) => Number(option.value));
  const next = positions.find((position) => position > board.selected && !board.boxes.has(position));
  if (detail.isNew && next) board.selected = next;
});
board.addEventListener("change", () => (byId("count").textContent = `Boxes drawn: ${board.boxes.size}`));

byId("scan").addEventListener("change", async ({ target }) => {
  if (!target.files.length) return;
  try {
    picture = await createImageBitmap(target.files[0]);
  } catch {
    return alertWith(new Error("The browser cannot show this file. Save the scan as PNG or JPEG."));
  }
  alertWith(null);
  showScan();
});
byId("ppi").addEventListener("change", showScan);
byId("remove").addEventListener("click", () => {
  board.boxes.delete(board.selected);
  board.draw();
});
addEventListener("beforeunload", (event) => board.boxes.size && !isSaved && event.preventDefault());

onSave(async () => {
  const { view } = board;
  const rounded = (sides) => Object.fromEntries(Object.entries(sides).map(([side, inches]) => [side, Number(inches.toFixed(3))]));
  const boxes = [...board.boxes].map(([position, box]) => ({
    position,
    ...rounded({ ...box, left: box.left - view.left, top: box.top - view.top }),
  }));
  await api("POST", "/forms", { name: byId("name").value, ...rounded({ width: view.width, height: view.height }), boxes });
  isSaved = true;
  location.assign("/forms");
});
