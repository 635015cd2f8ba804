// Adding a form from a layout file.

import { api } from "../api.js";
import { byId } from "../dom.js";
import { alertWith } from "./board.js";

byId("layout").addEventListener("change", async ({ target }) => {
  if (!target.files.length) return;
  try {
    await api("POST", "/forms", JSON.parse(await target.files[0].text()));
    location.reload();
  } catch (error) {
    alertWith(error instanceof SyntaxError ? new Error("This is no layout file: it is not JSON.") : error);
    target.value = "";
  }
});
