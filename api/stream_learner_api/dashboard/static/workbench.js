// Loads the page that the URL fragment names, as #stream/page?params. htmx sends the requests and swaps the HTML.
import { getAuthorization, hasToken, saveDownload } from "./api.js";
import { registerSignInHandlers, updateHeader } from "./header.js";
import "./rule_editor.js";
import "./shortcuts.js";

const FRAGMENT_PATTERN = /^#(\w[\w.-]*)\/([a-z]+)(\?.*)?$/; // so that a link cannot load any other route as HTML
const SLOW_RESPONSE_MS = 4000;
const [content, message, requestError, nameInput, signInForm] = ["content", "message", "request-error", "analyst-name", "sign-in"].map(
  (id) => document.getElementById(id),
);
let analystName, slowResponseTimer;

function showError(text) {
  requestError.textContent = text;
  requestError.hidden = !text;
}

function loadPage() {
  const [, streamName, page, query = ""] = FRAGMENT_PATTERN.exec(location.hash) ?? [];
  if (!streamName) return location.replace("dashboard");
  updateHeader(streamName, page);
  content.inert = true; // a key must not act on the previous payment
  htmx.trigger(content, "htmx:abort");
  htmx.ajax("GET", `dashboard/workbench/${streamName}/${page}${query}`, { source: content, target: content });
  clearTimeout(slowResponseTimer);
  slowResponseTimer = setTimeout(() => showError("The service is not responding yet."), SLOW_RESPONSE_MS);
}

// Unlike a link, this keeps the message, and reloads the page if `fragment` is the current one.
function navigate(fragment) {
  if (fragment !== location.hash) history.pushState(null, "", fragment);
  loadPage();
}

function finishPageLoad() {
  const { section, title, notice } = content.firstElementChild.dataset;
  const [, streamName] = FRAGMENT_PATTERN.exec(location.hash);
  updateHeader(streamName, section);
  document.title = `${title} · ${streamName} · stream-learner`;
  document.getElementById("notice").textContent = notice;
  document.getElementById("sign-out").hidden = !hasToken();
  signInForm.hidden = true;
  content.inert = false;
  scrollTo(0, 0);
  (content.querySelector("[data-initial-focus]") ?? content).focus({ preventScroll: true });
}

function handleFailure({ sourceElement, response }, detail) {
  const isUnauthorized = response?.status === 401;
  if (sourceElement === content) clearTimeout(slowResponseTimer);
  if (sourceElement === content || isUnauthorized) content.replaceChildren();
  if (sourceElement !== content && sourceElement.matches(".deferred")) sourceElement.replaceChildren("This part did not load.");
  signInForm.hidden = !isUnauthorized;
  document.getElementById("sign-out").hidden = isUnauthorized || !hasToken();
  if (isUnauthorized) document.getElementById("token").focus();
  showError(isUnauthorized ? (hasToken() ? "The token was not accepted." : "") : detail);
}

const isPoll = ({ sourceElement }) => sourceElement.matches(".polled");

document.addEventListener("htmx:config:request", (configEvent) => {
  const { ctx } = configEvent.detail;
  // Rows must not move while the user is about to select one.
  if (isPoll(ctx) && (document.hidden || ctx.sourceElement.querySelector("#queue tbody:hover, :focus-visible"))) configEvent.preventDefault();
  if (ctx.sourceElement.id === "claim" && document.querySelector("#verdict button:disabled")) configEvent.preventDefault();
  delete ctx.request.headers["HX-Current-URL"];
  Object.assign(ctx.request.headers, { Authorization: getAuthorization(), "Analyst-Name": encodeURIComponent(analystName) });
});
document.addEventListener("htmx:after:request", (requestEvent) => {
  const { ctx } = requestEvent.detail;
  if (ctx.sourceElement === content) clearTimeout(slowResponseTimer);
  if (ctx.response.raw.ok) {
    if (ctx.sourceElement === content || isPoll(ctx) || ["click", "submit"].includes(ctx.sourceEvent?.type)) showError("");
    if (ctx.response.headers.has("Next-Page")) content.inert = true;
    return;
  }
  requestEvent.preventDefault(); // an error is not HTML, and the form keeps its values
  const isJson = ctx.response.headers.get("Content-Type") === "application/json";
  handleFailure(ctx, isJson ? JSON.parse(ctx.text).detail : `The service responded with status ${ctx.response.status}.`);
});
document.addEventListener("htmx:error", ({ detail: { ctx } }) => handleFailure(ctx, "The service is not responding."));
document.addEventListener("htmx:after:swap", ({ detail: { ctx } }) => {
  if (ctx.sourceElement === content) finishPageLoad();
  else if (ctx.response.headers.has("Next-Page")) navigate(ctx.response.headers.get("Next-Page"));
});

// A form with `data-page` stores its fields in the URL, so that Back, a reload and a link keep them.
document.addEventListener("submit", (submitEvent) => {
  const form = submitEvent.target;
  if (!form.dataset.page) return;
  submitEvent.preventDefault();
  message.replaceChildren();
  navigate(`${form.dataset.page}?${new URLSearchParams([...new FormData(form)].filter(([, value]) => value))}`);
});
document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-download]");
  if (!button) return;
  button.disabled = true;
  await saveDownload(button.dataset.download, button.dataset.fileName).catch((error) => showError(error.message));
  button.disabled = false;
});

// Claims are held by name, so an analyst who has not given one needs a unique default.
function storeAnalystName(name) {
  analystName = name?.trim().toWellFormed() || `analyst-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
  localStorage.setItem("analyst", (nameInput.value = analystName));
}

nameInput.onchange = () => {
  const values = { previous_name: analystName };
  storeAnalystName(nameInput.value);
  const claim = document.getElementById("claim");
  if (claim) htmx.ajax("POST", claim.getAttribute("hx-post"), { source: claim, values });
};
storeAnalystName(localStorage.getItem("analyst"));
registerSignInHandlers(loadPage);
window.onhashchange = () => {
  message.replaceChildren();
  loadPage();
};
loadPage();
