// A plotly chart that keeps the user's zoom when its data changes. A mouse zooms by dragging; touch and keyboard use buttons.
const darkModeQuery = matchMedia("(prefers-color-scheme: dark)");
const touchScreenQuery = matchMedia("(pointer: coarse)");
const NARROW_WIDTH_PX = 420; // a narrower chart has a two-column legend
const AXIS_NAMES = ["xaxis", "yaxis"];

// The values of a time axis are strings, in UTC.
const parseAxisValue = (x) => (typeof x === "string" ? Date.parse(`${x.replace(" ", "T")}${x.length > 10 ? "Z" : ""}`) : x);
const formatTimestamp = (timestampMs) => new Date(timestampMs).toISOString().replace("T", " ").slice(0, -1);

class Chart {
  static instances = new Map();

  static getInstance(element) {
    if (!Chart.instances.has(element)) Chart.instances.set(element, new Chart(element));
    return Chart.instances.get(element);
  }

  constructor(element) {
    this.element = element;
    this.zooms = new Map(); // layout.uirevision -> { axis name: range, or null for the full range }
    this.axisRevision = 0;
    element.onpointerdown = ({ pointerType }) => (this.isDragging = pointerType === "mouse");
    for (const eventType of ["pointerup", "pointercancel"]) {
      window.addEventListener(eventType, () => setTimeout(() => (this.isDragging = false)));
    }
    darkModeQuery.addEventListener("change", () => this.renderFigure());
    for (const button of element.parentElement.querySelectorAll("[data-zoom-action]")) {
      button.onclick = () => this.setZoom(this.computeZoom(button.dataset.zoomAction));
    }
  }

  get zoom() {
    return this.zooms.get(this.figure.layout.uirevision) ?? {};
  }

  setFigure(figure) {
    this.element.parentElement.hidden = !figure;
    if (this.isDragging || !updateRenderCache(this.element, JSON.stringify([figure, this.element.clientWidth]))) return;
    this.figure = figure;
    this.renderFigure();
  }

  resetChart() {
    this.zooms.clear();
    this.setFigure(null);
  }

  setZoom(zoom) {
    this.zooms.set(this.figure.layout.uirevision, zoom);
    this.renderFigure();
  }

  renderFigure() {
    if (!this.figure || !this.element.clientWidth || !window.Plotly) return;
    const { data, layout } = structuredClone(this.figure);
    const style = getComputedStyle(document.body);
    layout.font = { color: style.color, family: style.fontFamily };
    layout.hoverlabel = { bgcolor: style.backgroundColor, namelength: -1 };
    layout.legend.maxheight = 2000;
    if (this.element.clientWidth < NARROW_WIDTH_PX) {
      Object.assign(layout.legend, { x: -0.18, font: { size: 10 }, entrywidth: 0.5, entrywidthmode: "fraction" });
    }
    for (const name of AXIS_NAMES) {
      const axis = layout[name];
      if (name in this.zoom) axis.range = structuredClone(this.zoom[name]) ?? undefined;
      axis.autorange = !axis.range;
      axis.fixedrange ||= touchScreenQuery.matches;
      axis.uirevision = ++this.axisRevision; // this class keeps the zoom; plotly keeps only which traces are hidden
    }
    if (touchScreenQuery.matches) layout.dragmode = false;
    const doubleClick = !touchScreenQuery.matches && "autosize";
    Plotly.react(this.element, data, layout, { responsive: true, displayModeBar: false, showTips: false, doubleClick });
    this.element.removeAllListeners("plotly_relayout");
    this.element.on("plotly_relayout", (layoutUpdate) => this.recordZoom(layoutUpdate));
    this.resizeForLegend();
  }

  // Adds the legend's height to the element, so that the plot area keeps its height.
  resizeForLegend() {
    const legendHeight = `${Math.ceil(this.element.querySelector(".legend .bg")?.getBBox().height ?? 0)}px`;
    const hasWidthChanged = this.element.querySelector(".main-svg").clientWidth !== this.element.clientWidth;
    if (this.element.style.getPropertyValue("--legend-height") === legendHeight && !hasWidthChanged) return;
    this.element.style.setProperty("--legend-height", legendHeight);
    Plotly.Plots.resize(this.element);
  }

  recordZoom(layoutUpdate) {
    if (!this.figure) return; // plotly also reports a resize, which can finish after the chart is reset
    const zoom = { ...this.zoom };
    for (const name of AXIS_NAMES) {
      if (layoutUpdate[`${name}.autorange`]) zoom[name] = null;
      else if (Object.keys(layoutUpdate).some((key) => key.startsWith(`${name}.range`))) {
        zoom[name] = [...this.element.layout[name].range];
      }
    }
    this.zooms.set(this.figure.layout.uirevision, zoom);
  }

  // Returns the axis ranges that result from a zoom button's `action`.
  computeZoom(action) {
    if (action === "reset") return {};
    if (action === "all") return { xaxis: null, yaxis: null };
    const lines = this.figure.data.filter((trace) => !trace.stackgroup);
    const points = lines.flatMap(({ x, y }) => x.map((value, index) => [parseAxisValue(value), y[index]]));
    const xValues = points.map(([x]) => x);
    const [minX, maxX] = [Math.min(...xValues), Math.max(...xValues)];
    const [left, right] = this.element.layout.xaxis.range.map(parseAxisValue);
    const width = (right - left) * ({ in: 0.5, out: 2 }[action] ?? 1);
    if (width >= maxX - minX) return {};
    // Zooming keeps the right edge fixed, because the newest data is there.
    const requestedEnd = right + width * ({ left: -0.5, right: 0.5 }[action] ?? 0);
    const end = Math.min(Math.max(requestedEnd, minX + width), maxX);
    const xaxis = [end - width, end].map((x) => (typeof lines[0].x[0] === "string" ? formatTimestamp(x) : x));
    const yLimit = this.figure.layout.yaxis.range?.[1] ?? Infinity;
    const visibleY = points.filter(([x, y]) => x >= end - width && x <= end && y !== null && y <= yLimit).map(([, y]) => y);
    const [minY, maxY] = [Math.min(...visibleY), Math.max(...visibleY)];
    const padding = (maxY - minY) / 10;
    return maxY > minY ? { xaxis, yaxis: [minY - padding, maxY + padding] } : { xaxis };
  }
}
