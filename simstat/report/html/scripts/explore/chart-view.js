// Rendering of a chart with Vega, which is decompressed and evaluated at its first use.
import { decompress } from "../compression.js";
import { createElement } from "../dom.js";
import { attachTooltips, hideTooltip } from "../figures/tooltip.js";
import { POINT_MARK } from "./vega-marks.js";
import { buildVegaSpec } from "./vega-spec.js";

const EMBED_OPTIONS = {
  mode: "vega",
  renderer: "svg",
  actions: false,
  tooltip: false,
  hover: false,
  defaultStyle: false,
};
let libraryPromise;

/** Return a promise of the function `vegaEmbed`. */
export function loadChartLibrary() {
  libraryPromise ??= decompress(document.getElementById("chart-library").text, "text/javascript")
    .blob()
    .then((blob) => import(URL.createObjectURL(blob)))
    .then((module) => module.default);
  return libraryPromise;
}

/** Return the tooltip's mark groups, from the scene graph items that Vega binds to elements. */
function readMarkGroups(svg, study) {
  return [...svg.querySelectorAll(`g.${POINT_MARK}`)].flatMap((element) => {
    const allItems = [...element.children].map((child) => child.__data__);
    const itemsBySeries = Map.groupBy(allItems, ({ datum }) => datum.series);
    return [...itemsBySeries.values()].map((items) => ({
      element,
      x: items.map((item) => item.x),
      y: items.map((item) => item.y),
      getFields: (i) => study.getFields(items[i].datum.row),
    }));
  });
}

export class ChartView {
  element = createElement("div", { className: "chart" });
  #markGroups = [];
  #renderCount = 0;
  #result;

  constructor(study) {
    this.study = study;
    attachTooltips(this.element, async () => this.#markGroups);
  }

  get svg() {
    return this.element.querySelector("svg");
  }

  /** Replace the chart. A render that a later one overtakes is discarded. */
  async render(model, data) {
    const renderIndex = ++this.#renderCount;
    const container = createElement("div", { ariaHidden: true }); // the tooltips are announced
    this.element.ariaBusy = true;
    this.renderedWidth = this.element.clientWidth;
    const embed = await loadChartLibrary();
    const spec = data.points.length && buildVegaSpec(model, data, this.renderedWidth);
    const result = spec ? await embed(container, spec, EMBED_OPTIONS) : null;
    if (renderIndex !== this.#renderCount) return result?.finalize();
    this.#result?.finalize();
    this.#result = result;
    this.element.replaceChildren(result ? container : "No row has all of these levels.");
    this.#markGroups = readMarkGroups(container, this.study);
    this.element.ariaBusy = false;
    hideTooltip();
  }
}
