// The data source. The index of all series is always embedded in the page. Their details are
// embedded in report.html, and fetched over HTTP in the app.

const readEmbedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");

export const data = readEmbedded("data");
const embeddedDetails = readEmbedded("details");

// An error response of the API, with its `code`, `field` and `hint`.
export class RequestError extends Error {
  constructor({ message, ...properties }) {
    super(message);
    Object.assign(this, properties);
  }
}

// Send `body`, a file or a JSON value, to the app. Without `body` the method is GET.
export async function requestJson(path, parameters = {}, body = undefined) {
  const isJson = body !== undefined && !(body instanceof Blob);
  const options = { method: body === undefined ? "GET" : "POST", body: isJson ? JSON.stringify(body) : body };
  // A page that was opened with credentials in its URL cannot fetch relative to that URL.
  const url = new URL(`${path}?${new URLSearchParams(parameters)}`, location.origin + location.pathname);
  const response = await fetch(url, { ...options, headers: isJson ? { "Content-Type": "application/json" } : {} }).catch(() => {
    throw new RequestError({ code: "unreachable", message: "The app cannot be reached" });
  });
  const result = await response.json().catch(() => ({ message: `The app answered with status ${response.status}` }));
  // The page's index belongs to an earlier snapshot, and must not be mixed with the new one.
  if (result.code === "snapshot_changed") location.reload();
  if (!response.ok) throw new RequestError(result);
  return result;
}

// Return, for each of `indices` into `data.rows`, the objects that hold that series' details.
export async function fetchDetails(indices) {
  if (embeddedDetails) return indices.map((index) => embeddedDetails[index]);
  return requestJson("ui/details", [["snapshot", data.snapshot], ...indices.map((index) => ["index", index])]);
}
