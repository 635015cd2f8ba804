// One card for each finger of the hand, with its crop cut upright from the picture as the box moves.

import { frame } from "./box.js";
import { ABSENT, colourClass, fingerName, isBox } from "./draft.js";

function drawCrop(canvas, box, { picture, slap }, view) {
  const [width, height] = [canvas.clientWidth * devicePixelRatio, canvas.clientHeight * devicePixelRatio];
  Object.assign(canvas, { width, height });
  if (!isBox(box)) return;
  canvas.style.filter = view.filter;
  const context = canvas.getContext("2d");
  const scale = Math.min(width / box.width, height / box.height);
  const upright = new DOMMatrix().translate(width / 2, height / 2).scale(scale);
  context.setTransform(upright);
  context.rect(-box.width / 2, -box.height / 2, box.width, box.height);
  context.fillStyle = "white";
  context.fill();
  context.clip();
  context.setTransform(upright.multiply(frame(box).inverse()));
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, slap.width, slap.height);
}

function sizeOf(slot) {
  if (isBox(slot)) return `${Math.round(slot.width)} × ${Math.round(slot.height)}, ${Math.round(slot.angle)}°`;
  return slot === ABSENT ? "Absent" : "No box";
}

export function drawCrops(cards, opened, view) {
  const { draft } = opened;
  cards.forEach((card, index) => (card.hidden = index >= draft.slots.length));
  draft.slots.forEach((slot, index) => {
    const card = cards[index];
    card.className = colourClass(draft, index);
    card.dataset.state = isBox(slot) ? "box" : slot;
    card.setAttribute("aria-pressed", index === draft.selected);
    card.querySelector(".name").textContent = fingerName(draft, index);
    card.querySelector(".size").textContent = sizeOf(slot);
    drawCrop(card.querySelector("canvas"), slot, opened, view);
  });
}
