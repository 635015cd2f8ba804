// Rotated boxes {cx, cy, width, height, angle}, in the convention of slapline/geometry.py. No function changes its input.

const SMALLEST_SIDE = 16;

/** The same direction, in (-180, 180]. */
export function wrap(degrees) {
  return degrees - 360 * Math.ceil((degrees - 180) / 360);
}

/** Maps the upright finger's frame, whose origin is the centre, to the image. */
export function frame(box) {
  return new DOMMatrix().translate(box.cx, box.cy).rotate(-box.angle);
}

export function toUpright(box, point) {
  return frame(box).inverse().transformPoint(point);
}

export function moved(box, dx, dy) {
  return { ...box, cx: box.cx + dx, cy: box.cy + dy };
}

export function turned(box, degrees) {
  return { ...box, angle: wrap(box.angle + degrees) };
}

/** Turns the box so that its tip points at `point`. */
export function aimed(box, point) {
  return { ...box, angle: wrap((Math.atan2(box.cx - point.x, box.cy - point.y) * 180) / Math.PI) };
}

/** Pushes sides outwards. `side.x` is -1 for the left and 1 for the right, `side.y` -1 for the tip and 1 for the crease. */
export function stretched(box, side, across, along) {
  const width = side.x ? Math.max(SMALLEST_SIDE, box.width + across) : box.width;
  const height = side.y ? Math.max(SMALLEST_SIDE, box.height + along) : box.height;
  const centre = frame(box).transformPoint({
    x: (side.x * (width - box.width)) / 2,
    y: (side.y * (height - box.height)) / 2,
  });
  return { ...box, cx: centre.x, cy: centre.y, width, height };
}

export function widened(box, by) {
  return { ...box, width: Math.max(SMALLEST_SIDE, box.width + by) };
}

/** The direction in which the boxes point on the whole, or 0 if there are none. */
export function meanAngle(boxes) {
  const sum = (part) => boxes.reduce((total, box) => total + part((box.angle * Math.PI) / 180), 0);
  return (Math.atan2(sum(Math.sin), sum(Math.cos)) * 180) / Math.PI;
}
