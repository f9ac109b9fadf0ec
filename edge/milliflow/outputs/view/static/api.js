// Requests to the page's own server. Each rejects if that has stopped.

// A change waits longer than a question, since giving up would not take it back.
const TIMEOUT_MS = { GET: 8000, POST: 60000 };

async function request(path, options = {}) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS[options.method ?? "GET"]) });
  return response.json();
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, values) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) });

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
