// What the review of a slap and that of a tenprint share: their requests, and what a failed one means.

import { api, csrfHeader } from "../api.js";

/** Longer than the gap in a double click, and shorter than anyone takes to judge a print. */
export const GLANCE_MILLISECONDS = 400;
export const RENEWAL_MILLISECONDS = 60_000;
export const MOST_PASSED = 500;
const TIMEOUT_MILLISECONDS = 30_000;
const PASSED_KEY = "slapline-passed-tenprints";

export const request = (method, path, body) => api(method, path, body, AbortSignal.timeout(TIMEOUT_MILLISECONDS));

/** Lets go of the slap or tenprint at `path`, also from a page that is closing. If this is lost, the hold runs out. */
export function releaseHold(path, heldUntil) {
  const url = `/api/v1${path}/hold?${new URLSearchParams({ until: heldUntil })}`;
  fetch(url, { method: "DELETE", headers: csrfHeader, keepalive: true }).catch(() => {});
}

/** Whether the server may have carried out the request. A proxy answers 502 or 504 when it lost the answer. */
export const isUnanswered = (error) => !error.status || error.status >= 500;

/** Whether the slap or tenprint was taken, finished or deleted by someone else. */
export const isLost = (error) => error.status === 409 || error.status === 404;

export const causeOf = (error) => (error.status ? error.message : "The server does not answer.");

export function adviceOn(error) {
  const step = error.status === 401 ? "Sign in again in another tab, then press Enter here." : "Press Enter to save again.";
  return `Your changes are kept. ${step}`;
}

// Each tenprint has a page of its own, so the tab remembers those that were passed.
export const passedTenprints = () => JSON.parse(sessionStorage.getItem(PASSED_KEY) ?? "[]");
export const passTenprint = (id) => sessionStorage.setItem(PASSED_KEY, JSON.stringify([...passedTenprints(), id].slice(-MOST_PASSED)));
export const forgetPassedTenprints = () => sessionStorage.removeItem(PASSED_KEY);
