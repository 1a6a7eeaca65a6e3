// The Logs tab: the paginated mistake and rejection logs, the CSV export, and the event dialog.
import { buildUrl, fetchPanels, saveDownload } from "./api.js";

const REFRESH_BACKOFF_FACTOR = 10; // a log is not refreshed for this many times the duration of its last request
const INTERACTION_PAUSE_MS = 3000;

class PaginatedLog {
  latestRequestId = 0;
  pausedUntil = 0;
  isLoading = false;

  // `name` is the panel route, and the id of the panel's element.
  constructor(name, getFilters = () => ({})) {
    this.name = name;
    this.getFilters = getFilters;
    this.olderButton = getElement(`${name}-older`);
    this.newerButton = getElement(`${name}-newer`);
    this.olderButton.onclick = () => this.loadPage([...this.cursors, this.nextCursor]);
    this.newerButton.onclick = () => this.loadPage(this.cursors.slice(0, -1));
    // Rows must not move while the user is about to select one.
    getElement(name).onpointermove = getElement(name).onkeydown = () => this.pauseRefresh(INTERACTION_PAUSE_MS);
  }

  // The `before` value of each page after the newest, up to the current page. The URL stores them.
  get cursors() {
    return getViewParams().get(this.name)?.match(/\d+/g) ?? [];
  }

  get isRefreshDue() {
    return !this.isLoading && this.pausedUntil < performance.now();
  }

  pauseRefresh(durationMs) {
    this.pausedUntil = Math.max(this.pausedUntil, performance.now() + durationMs);
  }

  // Discards any response in flight, and allows an immediate refresh.
  resumeRefresh() {
    this.pausedUntil = 0;
    this.isLoading = false;
    this.latestRequestId++;
  }

  loadPage(cursors) {
    storeViewParams({ [this.name]: cursors.join("-") });
    this.olderButton.disabled = true; // `nextCursor` belongs to the previous page
    this.refreshPage().catch(showErrorDialog);
  }

  async refreshPage() {
    const requestId = ++this.latestRequestId;
    const startTime = performance.now();
    const params = { name: getStreamName(), ...this.getFilters(), before: this.cursors.at(-1) };
    this.isLoading = true;
    const page = await fetchPanels(this.name, params).finally(() => (this.isLoading &&= requestId !== this.latestRequestId));
    if (requestId !== this.latestRequestId) return;
    renderPanels(page.panels);
    this.nextCursor = page.next;
    this.olderButton.disabled = !page.next;
    this.newerButton.disabled = !this.cursors.length;
    this.pauseRefresh(REFRESH_BACKOFF_FACTOR * (performance.now() - startTime));
  }
}

// The view parameter `by` is "" for the served predictions, "*" for all learners, or a learner's name.
function getMistakeFilters() {
  const { by, error } = syncControls();
  return { served: !by, learner: by !== "*" && by, error };
}

const logs = [new PaginatedLog("mistakes", getMistakeFilters), new PaginatedLog("rejected")];

export const resumeLogs = () => logs.forEach((log) => log.resumeRefresh());
export const refreshLogs = () => Promise.all(logs.filter((log) => log.isRefreshDue).map((log) => log.refreshPage()));

const eventDialog = getElement("event-dialog");
let displayedEventId = null;

function showErrorDialog(error) {
  renderCache.delete(getElement("event"));
  getElement("event").textContent = error.message;
  eventDialog.showModal();
}

// Opens or closes the dialog, to match the view parameter `event`.
export async function syncEventDialog() {
  const id = getViewParams().get("event");
  if (id === displayedEventId) return;
  displayedEventId = id;
  if (id === null) return eventDialog.close();
  try {
    const { panels } = await fetchPanels("event", { name: getStreamName(), id });
    if (id !== displayedEventId) return;
    renderPanels(panels);
    eventDialog.showModal();
  } catch (error) {
    if (id === displayedEventId) showErrorDialog(error);
  }
}

// Adds a history entry, so that the browser's Back button returns to the log.
function openEvent(id) {
  history.pushState(null, "", location.href);
  storeViewParams({ event: id });
  displayedEventId = null;
  syncEventDialog();
}

function downloadMistakes() {
  const url = buildUrl(`v1/streams/${getStreamName()}/mistakes.csv`, { ...getMistakeFilters(), spreadsheet: true });
  return saveDownload(url, `${getStreamName()}-mistakes.csv`);
}

getElement("export").onclick = () => downloadMistakes().catch(showErrorDialog);
getElement("mistakes").onclick = ({ target }) => {
  const encodedId = target.closest("[data-event-id]")?.dataset.eventId;
  if (encodedId) openEvent(JSON.parse(encodedId));
};
getElement("event-lookup").onsubmit = (submitEvent) => {
  submitEvent.preventDefault();
  openEvent(getElement("event-id").value);
};
eventDialog.onclose = () => {
  if (eventDialog.open) return; // it was opened again before this event fired
  storeViewParams({ event: "" });
  displayedEventId = null;
};
window.addEventListener("hashchange", syncEventDialog);
// A new filter starts at the newest page. The capture phase runs before the select's own handler refreshes the log.
getElement("mistake-filters").addEventListener("change", () => storeViewParams({ mistakes: "" }), { capture: true });
