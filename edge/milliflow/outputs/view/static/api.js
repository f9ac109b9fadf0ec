// Requests to the page's own server. Each rejects if that has stopped.

const TIMEOUT_MS = 8000;

async function request(path, options = {}) {
  const response = await fetch(path, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.json();
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, values) =>
  request(path, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(values) });

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
