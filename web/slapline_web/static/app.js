// What every page does.

import { csrfHeader } from "./api.js";
import { warn } from "./dom.js";

const NO_ANSWER = "The server does not answer. This page will catch up when it is back.";

document.addEventListener("htmx:configRequest", ({ detail }) => Object.assign(detail.headers, csrfHeader));

// Live figures that have stopped moving must not pass for current ones.
document.addEventListener("htmx:afterRequest", ({ detail: { successful, xhr } }) => {
  if (successful) return warn("", "outage");
  const fromServer = xhr.getResponseHeader("Content-Type") === "application/json";
  warn(fromServer ? JSON.parse(xhr.responseText).error.message : NO_ANSWER, "outage");
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});

// A table that refreshes itself stays where it was scrolled to.
const tables = () => [...document.querySelectorAll(".table")];
let scrolled = [];
document.addEventListener("htmx:beforeSwap", () => (scrolled = tables().map((table) => table.scrollLeft)));
document.addEventListener("htmx:afterSwap", () => tables().forEach((table, index) => (table.scrollLeft = scrolled[index] ?? 0)));

const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
function showLocalTimes() {
  for (const time of document.querySelectorAll("time[datetime]")) {
    time.textContent = localTime.format(new Date(time.dateTime));
  }
}
showLocalTimes();
document.addEventListener("htmx:afterSwap", showLocalTimes);
