// The upload page. It shows totals and never a row for each file, so that any number of files leaves it responsive.

import { api } from "./api.js";
import { byId, element, warn } from "./dom.js";
import { openJournal } from "./journal.js";
import { Sender } from "./sender.js";

const REFUSALS_SHOWN = 20;
const SLICE = 100;
const LONGEST_NAME = 200;
const TICK_MILLISECONDS = 250;
/** The rate is that of the last ten seconds. */
const RATE_TICKS = 40;

const options = byId("options");
const requestKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
let starting = null;
let reading = 0;

/** The first files make the batch, unless the page is adding to one. */
async function start() {
  const form = new FormData(options);
  const batch = options.dataset.batch
    ? await api("GET", `/batches/${options.dataset.batch}`)
    : await api("POST", "/batches", {
        request_key: requestKey,
        name: form.get("name").trim() || options.elements.name.placeholder,
        hand: form.get("hand") || null,
        absent: form.getAll("absent").map(Number),
        ppi: Number(form.get("ppi")) || null,
        quality: form.has("quality"),
      });
  // A reload now comes back to this batch.
  history.replaceState(null, "", `?batch=${batch.id}`);
  for (const control of options.elements) control.disabled = true;
  byId("samples")?.remove();
  byId("open-batch").href = `/batches/${batch.id}`;
  byId("sending").hidden = false;
  const sender = new Sender(batch.id, await openJournal(`${batch.id}:${batch.created_at}`));
  watch(batch, sender);
  return sender;
}

/** `groups` yields arrays of {name, file}. Sending starts while a folder is still being read. */
async function accept(groups) {
  if (!options.reportValidity()) return;
  warn();
  reading += 1;
  try {
    let sender;
    for await (const items of groups) {
      if (items.length === 0) continue;
      if (!starting) suggestName(items[0].name);
      if (!sender) {
        sender = await (starting ??= start());
        await sender.call("POST", "/reopen");
        await sender.askWhatWasDropped();
      }
      await sender.add(items);
    }
    if (!starting) throw new Error("There are no files in what you chose.");
  } catch (error) {
    await starting?.catch(() => (starting = null));
    warn(error.message);
  } finally {
    reading -= 1;
  }
}

function suggestName(path) {
  const [top, ...below] = path.split("/");
  if (below.length > 0 && options.elements.name) options.elements.name.placeholder = top.slice(0, LONGEST_NAME);
}

// Browsers list a folder in no order, and a batch shows its slaps in the order of their arrival.
const sortedBy = (key, list) =>
  list
    .map((item) => [key(item), item])
    .sort((one, other) => (one[0] < other[0] ? -1 : 1))
    .map(([, item]) => item);
const pathOf = (file) => file.webkitRelativePath || file.name;

/** Asking for a file's size touches the disk, so the page gets a turn between slices. */
async function* slices(list, toItem) {
  for (let first = 0; first < list.length; first += SLICE) {
    yield Promise.all(list.slice(first, first + SLICE).map(toItem));
    await new Promise((resolve) => setTimeout(resolve));
  }
}

const chosen = (files) => slices(sortedBy(pathOf, [...files]), (file) => ({ name: pathOf(file), file }));

async function* walk(entries) {
  const toItem = (entry) =>
    new Promise((resolve, reject) => entry.file((file) => resolve({ name: entry.fullPath.slice(1), file }), reject));
  const sorted = sortedBy((entry) => entry.name, entries);
  yield* slices(sorted.filter((entry) => entry.isFile), toItem);
  for (const folder of sorted.filter((entry) => entry.isDirectory)) {
    const reader = folder.createReader();
    const read = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    const children = [];
    for (let some = await read(); some.length > 0; some = await read()) children.push(...some);
    yield* walk(children);
  }
}

const count = (number) => number.toLocaleString("en");
const size = (bytes) => (bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(2)} GB`);
const span = (seconds) => (seconds < 120 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`);

function watch(batch, sender) {
  const recent = [];
  const active = () => sender.busy || reading > 0;
  addEventListener("beforeunload", (event) => active() && event.preventDefault());
  const timer = setInterval(async () => {
    recent.push({ time: performance.now() / 1000, bytes: sender.sentBytes - sender.skippedBytes });
    if (recent.length > RATE_TICKS) recent.shift();
    const rate = (recent.at(-1).bytes - recent[0].bytes) / (recent.at(-1).time - recent[0].time);
    if (!active()) sender.sendManifests();
    show(sender, active() && rate > 0 && !sender.trouble ? rate : null);
    if (active() || sender.refused.size > 0 || !byId("alert").hidden) return;
    // This counts as work, so that the next tick waits, and so that files which are dropped meanwhile are noticed.
    reading += 1;
    await finish(batch, sender).catch(console.warn);
    reading -= 1;
    if (active()) return;
    clearInterval(timer);
    location.assign(byId("open-batch").href);
  }, TICK_MILLISECONDS);
}

/** If the server refuses any of this, the batch's page offers it. */
async function finish(batch, sender) {
  const { counts } = await sender.call("GET", "");
  if (counts.missing > 0) return;
  await sender.journal.clear();
  if (batch.annotated) await sender.call("POST", "/import", {});
  if (reading === 1 && !sender.busy) await sender.call("POST", "/close");
}

function show({ files, bytes, sentFiles, sentBytes, trouble, refused }, rate) {
  byId("bar").value = bytes ? sentBytes / bytes : 0;
  byId("sent").textContent = `${count(sentFiles)} of ${count(files)} files · ${size(sentBytes)} of ${size(bytes)}`;
  byId("pace").textContent = rate ? `${size(rate)}/s · ${span((bytes - sentBytes) / rate)} left` : "";
  byId("trouble").hidden = !trouble;
  byId("trouble").querySelector("span").textContent = `${trouble} The upload will go on by itself.`;
  byId("refused").hidden = refused.size === 0;
  byId("refused").querySelector("p").textContent = `Not sent: ${count(refused.size)} of ${count(files)} files. Add them again to retry.`;
  const lines = [...refused.values()].slice(0, REFUSALS_SHOWN).map(({ name, message }) => `${name}: ${message}`);
  const list = byId("refused").querySelector("ul");
  // Rewriting the same text would keep a person from selecting it.
  if (list.textContent === lines.join("")) return;
  list.replaceChildren(...lines.map((line) => element("li", {}, line)));
}

for (const button of document.querySelectorAll("[data-picks]")) {
  const input = byId(button.dataset.picks);
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    accept(chosen(input.files));
    input.value = "";
  });
}

// The whole page takes a drop: a near miss would otherwise open the file and end the upload.
addEventListener("dragover", (event) => {
  event.preventDefault();
  byId("drop").classList.add("over");
});
addEventListener("dragleave", () => byId("drop").classList.remove("over"));
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  accept(entries.some((entry) => entry.isDirectory) ? walk(entries) : chosen(event.dataTransfer.files));
});
options.addEventListener("submit", (event) => event.preventDefault());
