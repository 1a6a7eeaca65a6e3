// Renders panels into the elements with their ids. A panel is a plotly figure, or HTML that the server has escaped.
const getElement = (id) => document.getElementById(id);
const renderCache = new WeakMap(); // element -> the content last rendered in it

// Returns true if `content` differs from the cached content of `element`.
function updateRenderCache(element, content) {
  const hasChanged = renderCache.get(element) !== content;
  renderCache.set(element, content);
  return hasChanged;
}

function renderPanels(panels) {
  for (const [id, panel] of Object.entries(panels)) {
    const element = getElement(id);
    if (element.classList.contains("chart")) {
      Chart.getInstance(element).setFigure(panel);
    } else if (updateRenderCache(element, panel)) {
      const focusedId = element.contains(document.activeElement) && document.activeElement.id;
      element.innerHTML = panel;
      if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
    }
  }
}
