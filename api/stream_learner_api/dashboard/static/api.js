// HTTP requests to the service. The token is stored for this browser tab only, and is sent only in a header.
const PANEL_TIMEOUT_MS = 15_000;

export const saveToken = (token) => sessionStorage.setItem("token", token);
export const deleteToken = () => sessionStorage.removeItem("token");
export const hasToken = () => Boolean(sessionStorage.getItem("token"));
export const getAuthorization = () => `Bearer ${String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""))}`;

// Omits the falsy values of `params`.
export const buildUrl = (path, params) => `${path}?${new URLSearchParams(Object.entries(params).filter(([, value]) => value))}`;

// For an error response, throws an Error that has the HTTP `status`.
async function sendRequest(url, signal) {
  const response = await fetch(url, { headers: { Authorization: getAuthorization() }, signal });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export async function fetchPanels(route, params = {}) {
  return (await sendRequest(buildUrl(`dashboard/panels/${route}`, params), AbortSignal.timeout(PANEL_TIMEOUT_MS))).json();
}

// A link cannot send the token, so the file is fetched and then saved.
export async function saveDownload(url, fileName) {
  const href = URL.createObjectURL(await (await sendRequest(url)).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  URL.revokeObjectURL(href);
}
