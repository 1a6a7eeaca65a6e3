// The view's parameters are stored in the URL fragment, as #stream?tab=labels&axis=time, so a reload or a link keeps them.
const getStreamName = () => location.hash.slice(1).split("?")[0];
const getViewParams = () => new URLSearchParams(location.hash.split("?")[1]);
const tabButtons = [...document.querySelectorAll("nav button")];
const paramSelects = document.querySelectorAll("[data-view-param]");

// Writes `values` to the URL, without refreshing the view. An empty value removes its parameter.
function storeViewParams(values) {
  const params = Object.entries({ ...Object.fromEntries(getViewParams()), ...values }).filter(([, value]) => value);
  history.replaceState(null, "", `#${getStreamName()}?${new URLSearchParams(params)}`);
}

function setViewParam(name, value) {
  storeViewParams({ [name]: value });
  document.dispatchEvent(new Event("viewchange"));
}

// Sets the tabs and selects from the URL, and returns their values. A missing or unknown value selects the first option.
function syncControls() {
  const params = getViewParams();
  const values = { tab: (tabButtons.find((button) => button.value === params.get("tab")) ?? tabButtons[0]).value };
  for (const button of tabButtons) button.setAttribute("aria-current", button.value === values.tab);
  for (const element of document.querySelectorAll("[data-tab]")) element.hidden = element.dataset.tab !== values.tab;
  for (const select of paramSelects) {
    const name = select.dataset.viewParam;
    const index = Math.max([...select.options].findIndex((option) => option.value === params.get(name)), 0);
    if (select.selectedIndex !== index) select.selectedIndex = index;
    values[name] = select.value;
  }
  return values;
}

for (const button of tabButtons) button.onclick = () => setViewParam("tab", button.value);
for (const select of paramSelects) select.onchange = () => setViewParam(select.dataset.viewParam, select.value);
