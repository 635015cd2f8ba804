// Finding and making elements, for all the pages' scripts.

export const byId = (id) => document.getElementById(id);

/** A new HTML element. */
export function element(name, properties, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

/** A new SVG element. */
export function shape(name, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  made.append(...children);
  return made;
}

/** Shows a message in the banner that `ui.alert` has drawn, or hides the banner if there is no message. */
export function warn(message = "", id = "alert") {
  byId(id).hidden = !message;
  byId(id).querySelector("span").textContent = message;
}

/** The key of a keyboard event, with a letter in capitals. The letters of other alphabets go by their place. */
export function keyOf({ key, code }) {
  const isOtherAlphabet = code.startsWith("Key") && key > "~";
  if (isOtherAlphabet) return code.at(-1);
  return key.length === 1 ? key.toUpperCase() : key;
}
