// Legend entries as buttons that hide or isolate a series.
//
// An element's `data-series` lists the ids of its entries. It is hidden through a CSS variable on
// the picture, which the phone's tiles inherit and the summary's preview does not.
import { readTiles } from "./tiles.js";

function createLegendButton(id, label, [x, y, width, height]) {
  const button = document.createElementNS("http://www.w3.org/2000/svg", "rect");
  const attributes = { x, y, width, height, rx: 2, class: "legend-button", role: "button" };
  for (const [name, value] of Object.entries(attributes)) button.setAttribute(name, value);
  Object.assign(button, { tabIndex: 0, ariaLabel: label });
  button.dataset.id = id;
  const title = document.createElementNS(button.namespaceURI, "title");
  title.textContent = "Click to hide or show. Double-click or Shift-click to show only this.";
  button.append(title);
  return button;
}

export class Legend {
  #idLists = [];

  constructor(picture, hiddenIds) {
    this.picture = picture;
    this.hiddenIds = new Set(hiddenIds);
    const handleActivation = (event) => {
      const { id } = event.target.closest(".legend-button")?.dataset ?? {};
      if (!id || (event.type === "keydown" && event.key !== "Enter" && event.key !== " ")) return;
      event.preventDefault();
      if (event.shiftKey || event.type === "dblclick") this.#isolateSeries(id);
      else if (!this.hiddenIds.delete(id)) this.hiddenIds.add(id);
      this.#update();
    };
    for (const type of ["click", "dblclick", "keydown"]) {
      picture.addEventListener(type, handleActivation);
    }
  }

  isHidden(ids) {
    return ids.some((id) => this.hiddenIds.has(id));
  }

  /** Add buttons to the legend of `svg`, and to that of its `tiles` if it has any. */
  attach(svg, tiles) {
    const elements = [...svg.querySelectorAll("[data-series]")];
    this.#idLists = elements.map((element) => element.dataset.series.split(" "));
    elements.forEach((element, i) => {
      const addFallback = (fallback, id) => `var(--display-${id}, ${fallback})`;
      element.style.display = this.#idLists[i].reduce(addFallback, "inline");
    });
    const drawnIds = new Set(this.#idLists.flat());
    const entries = JSON.parse(svg.dataset.legend);
    const legendTiles = readTiles(svg).legend;
    this.ids = entries.map(([id]) => id).filter((id) => drawnIds.has(id));
    for (const button of svg.querySelectorAll(".legend-button")) button.remove();
    entries.forEach(([id, label], i) => {
      if (!drawnIds.has(id)) return;
      const [[, ...box]] = legendTiles[i];
      for (const parent of [svg, tiles?.children[i].firstChild]) {
        parent?.append(createLegendButton(id, label, box));
      }
    });
    this.#update();
  }

  /** Hide the entries that share no element with `id`. If they are hidden already, show all. */
  #isolateSeries(id) {
    const relatedIds = new Set(this.#idLists.filter((ids) => ids.includes(id)).flat());
    const otherIds = this.ids.filter((other) => !relatedIds.has(other));
    const isIsolated = !this.hiddenIds.has(id) && otherIds.every((other) => this.isHidden([other]));
    this.hiddenIds = new Set(isIsolated ? [] : otherIds);
  }

  #update() {
    this.picture.style.cssText = this.ids
      .filter((id) => this.hiddenIds.has(id))
      .map((id) => `--display-${id}: none`)
      .join(";");
    for (const button of this.picture.querySelectorAll(".legend-button")) {
      button.ariaPressed = !this.hiddenIds.has(button.dataset.id);
    }
  }
}
