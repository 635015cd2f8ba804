// The pages' scripts use the same API as any other client, signed in by the session's cookie.

export const csrfHeader = { "X-CSRFToken": document.querySelector('meta[name="csrf-token"]').content };

/** Resolves to the answer's JSON, or rejects with an Error that has the API's `code` and the HTTP `status`. */
export async function api(method, path, body) {
  const response = await fetch(`/api/v1${path}`, {
    method,
    headers: body === undefined ? csrfHeader : { ...csrfHeader, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const { code, message } = answer?.error ?? { message: `The server answered ${response.status}.` };
  // The API's own words for this are meant for programs.
  const words = response.status === 401 ? "You were signed out." : message;
  throw Object.assign(new Error(words), { code, status: response.status });
}
