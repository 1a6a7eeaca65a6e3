// Polls the service and renders the overview, or the stream named in the URL fragment.
import { fetchPanels, hasToken } from "./api.js";
import { registerSignInHandlers, updateHeader } from "./header.js";
import { refreshLogs, resumeLogs, syncEventDialog } from "./logs.js";
import "./shortcuts.js";

const REFRESH_INTERVAL_MS = 1500;
const STALE_TIMEOUT_MS = 2500; // a slower response marks the page stale until it arrives
const MAX_RATE_SAMPLES = 5;
let streamName, refreshTimer, lastUpdateTime;
let latestRequestId = 0;
let rateSamples = [];

function showSection(visibleId) {
  for (const id of ["sign-in", "overview", "stream"]) getElement(id).hidden = id !== visibleId;
}

function setLearnerOptions(select, learnerNames) {
  if (!updateRenderCache(select, learnerNames.join())) return;
  for (const option of select.querySelectorAll(".learner")) option.remove();
  select.append(...learnerNames.map((name) => Object.assign(new Option(name), { className: "learner" })));
}

function formatEventRate(name) {
  const [first, last] = [rateSamples[0], rateSamples.at(-1)];
  const perSecond = ((last.eventCounts[name] - first.eventCounts[name]) * 1000) / (last.time - first.time);
  return perSecond >= 0 ? perSecond.toLocaleString("en", { maximumFractionDigits: perSecond < 10 ? 1 : 0 }) : "–";
}

// plotly takes longer to load than the rest of the page, so it loads after the first figure has arrived.
function loadPlotly() {
  if (getElement("plotly") || !Chart.instances.size) return;
  const onload = () => Chart.instances.forEach((chart) => chart.renderFigure());
  document.head.append(Object.assign(document.createElement("script"), { id: "plotly", src: "dashboard/static/plotly.min.js", onload }));
}

function renderView(view) {
  showSection(streamName ? "stream" : "overview");
  if (streamName) for (const id of ["learner", "learner-filter"]) setLearnerOptions(getElement(id), view.learners);
  syncControls();
  renderPanels(view.panels);
  loadPlotly();
  rateSamples = [...rateSamples.slice(1 - MAX_RATE_SAMPLES), { time: performance.now(), eventCounts: view.events }];
  for (const cell of document.querySelectorAll("[data-rate-stream]")) cell.textContent = formatEventRate(cell.dataset.rateStream);
  lastUpdateTime = new Date().toLocaleTimeString();
  getElement("connection-status").textContent = streamName ? `Live, ${formatEventRate(streamName)} events/s` : "Live";
  getElement("request-error").hidden = true;
  getElement("sign-out").hidden = !hasToken();
}

// A status check must not stay green when it cannot be refreshed.
function markChecksStale(reason) {
  for (const badge of document.querySelectorAll(".badge")) {
    const isHealthCheck = badge.closest("#health, .health");
    badge.className = `badge ${isHealthCheck ? "error" : "unknown"}`;
    badge.firstChild.textContent = isHealthCheck ? "✕" : "?";
    badge.lastChild.textContent = isHealthCheck ? "Unreachable" : "Unknown";
  }
  for (const detail of document.querySelectorAll("#health p")) detail.textContent = `${reason}.`;
  for (const cell of document.querySelectorAll("[data-rate-stream]")) cell.textContent = "–";
  for (const id of ["health", "performance", "challengers", "streams"]) renderCache.delete(getElement(id));
}

function showError(error) {
  const isUnauthorized = error.status === 401;
  if (isUnauthorized || error.status === 404) showSection(isUnauthorized ? "sign-in" : null);
  const reason = error.status ? error.message.replace(/\.$/, "") : "The service is not responding";
  const staleNote = lastUpdateTime && error.status !== 404 ? ` This page is stale: its last update was at ${lastUpdateTime}.` : "";
  markChecksStale(reason);
  getElement("request-error").textContent = isUnauthorized ? "The token was not accepted." : `${reason}.${staleNote}`;
  getElement("request-error").hidden = isUnauthorized && !hasToken();
  getElement("connection-status").textContent = isUnauthorized ? "Not signed in" : "Stale";
}

async function refreshView() {
  const requestId = ++latestRequestId;
  const isLatestRequest = () => requestId === latestRequestId;
  clearTimeout(refreshTimer);
  const showLatestError = (error) => isLatestRequest() && showError(error);
  const staleTimer = setTimeout(() => lastUpdateTime && showLatestError(new Error()), STALE_TIMEOUT_MS);
  try {
    const { tab, axis } = syncControls();
    const params = { name: streamName, tab, axis, learner: getViewParams().get("learner") };
    const view = await (streamName ? fetchPanels("stream", params) : fetchPanels("overview"));
    if (isLatestRequest()) renderView(view);
    if (isLatestRequest() && streamName && tab === "logs") refreshLogs().catch(showLatestError);
    if (isLatestRequest()) syncEventDialog();
  } catch (error) {
    showLatestError(error);
  }
  clearTimeout(staleTimer);
  if (isLatestRequest() && !document.hidden) refreshTimer = setTimeout(refreshView, REFRESH_INTERVAL_MS);
}

function handleNavigation() {
  if (streamName !== getStreamName()) {
    streamName = getStreamName();
    rateSamples = [];
    lastUpdateTime = null;
    for (const chart of Chart.instances.values()) chart.resetChart();
    for (const element of document.querySelectorAll("[data-tab] [id]:not(.chart, select)")) {
      if (renderCache.has(element)) renderPanels({ [element.id]: "" });
    }
    showSection(null);
    updateHeader(streamName, "monitor");
    document.title = streamName ? `${streamName} · stream-learner` : "stream-learner";
  }
  resumeLogs();
  refreshView();
}

registerSignInHandlers(refreshView);
document.addEventListener("viewchange", handleNavigation);
document.onvisibilitychange = refreshView;
window.onhashchange = handleNavigation;
handleNavigation();
