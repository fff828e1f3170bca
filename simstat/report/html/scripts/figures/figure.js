// The controls of the report's figures: tooltips, legend, slider and download.
import { decompress } from "../compression.js";
import { createButton, createElement, downloadBlob } from "../dom.js";
import { preserveState } from "../saved-state.js";
import { exportSvg } from "./image-export.js";
import { Legend } from "./legend.js";
import { createStepSlider } from "./step-slider.js";
import { createTiles, narrowScreen } from "./tiles.js";
import { attachTooltips, hideTooltip } from "./tooltip.js";

const LAYOUT_TASK_MILLISECONDS = 50;

/** Return the mark groups of `svg` in its coordinates: by panel, then as in the legend or downwards. */
async function readMarkGroups(svg) {
  const { panels, groups } = await decompress(JSON.parse(svg.dataset.marks)).json();
  const legendIds = JSON.parse(svg.dataset.legend).map(([id]) => id);
  const getLegendIndex = ({ series }) => legendIds.indexOf(series[0]) >>> 0; // last if absent
  const compareGroups = (a, b) => getLegendIndex(a) - getLegendIndex(b) || a.y[0] - b.y[0];
  return [...Map.groupBy(groups, ({ panel }) => panel).values()]
    .flatMap((panelGroups) => panelGroups.sort(compareGroups))
    .map(({ x, y, fields, ...group }) => {
      const [left, top] = panels[group.panel];
      const entries = Object.entries(fields);
      return {
        ...group,
        x: x.map((offset) => left + offset),
        y: y.map((offset) => top + offset),
        getFields: (i) => Object.fromEntries(entries.map(([name, texts]) => [name, texts[i]])),
      };
    });
}

class Figure {
  #position = 0; // of the slider
  #markGroups;
  #frames;

  constructor(element) {
    this.element = element;
    this.picture = element.querySelector(".picture");
    this.keyText = element.querySelector(".figure-key");
    this.overview = { svg: this.picture.firstElementChild, key: this.keyText.textContent };
    this.stepLabels = JSON.parse(element.dataset.stepLabels ?? "[]");
    const saved = preserveState(element.dataset.file, () => ({
      hiddenIds: [...this.legend.hiddenIds],
      stepLabel: this.stepLabels[this.#position - 1],
    }));
    this.legend = new Legend(this.picture, saved?.hiddenIds);
    this.#showFrame(this.overview);
    narrowScreen.addEventListener("change", () => this.#showFrame(this.frame));
    attachTooltips(this.picture, () => this.#getVisibleGroups());
    this.#addDownloadButton();
    if (this.stepLabels.length) this.#addSlider(this.stepLabels.indexOf(saved?.stepLabel) + 1);
  }

  #addDownloadButton() {
    const name = this.element.querySelector(".index").textContent;
    const download = () => downloadBlob(exportSvg(this.frame.svg, "pt"), this.element.dataset.file);
    const properties = { className: "quiet", ariaLabel: `Download ${name} as SVG` };
    this.element.querySelector(".title").append(createButton("SVG", download, properties));
  }

  #addSlider(position) {
    const onStep = (newPosition) => this.#stepTo(newPosition);
    const { stepTitle } = this.element.dataset;
    this.picture.before(createStepSlider(stepTitle, this.stepLabels, position, onStep));
    this.element.querySelector(".step-note")?.removeAttribute("hidden");
    if (position) onStep(position);
  }

  async #stepTo(position) {
    this.#position = position;
    this.#frames ??= decompress(this.element.dataset.frames).json();
    const frame = (await this.#frames)[this.#position - 1];
    if (!frame) return this.#showFrame(this.overview);
    const template = createElement("template", { innerHTML: frame.svg });
    this.#showFrame({ svg: template.content.firstElementChild, key: frame.key });
  }

  /** Show `frame.svg`. The overview stays in the page, since the summary may refer to it. */
  #showFrame(frame) {
    const { svg, key } = frame;
    if (svg !== this.frame?.svg) this.#markGroups = null;
    this.frame = frame;
    this.tiles = narrowScreen.matches ? createTiles(svg) : null;
    for (const child of [...this.picture.children]) if (child !== this.overview.svg) child.remove();
    if (svg !== this.overview.svg) this.picture.append(svg);
    if (this.tiles) this.picture.append(this.tiles);
    this.overview.svg.classList.toggle("replaced", svg !== this.overview.svg);
    this.keyText.textContent = key;
    this.legend.attach(svg, this.tiles);
    hideTooltip();
  }

  async #getVisibleGroups() {
    this.#markGroups ??= readMarkGroups(this.frame.svg);
    const findViewport = (panel) =>
      this.tiles?.querySelector(`[data-part="${panel}"]`)?.lastChild ?? this.frame.svg;
    return (await this.#markGroups)
      .filter((group) => !this.legend.isHidden(group.series))
      .map((group) => ({ ...group, element: findViewport(group.panel) }));
  }
}

/** Lay out the figures off the screen in short tasks, so that a full-page screenshot has them. */
async function layOutFigures() {
  let deadline = 0;
  for (const picture of document.querySelectorAll(".picture")) {
    if (performance.now() > deadline) {
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve, 1)));
      deadline = performance.now() + LAYOUT_TASK_MILLISECONDS;
    }
    picture.classList.add("laid-out");
    picture.getBoundingClientRect();
  }
}

export function initializeFigures() {
  for (const element of document.querySelectorAll("figure")) new Figure(element);
  layOutFigures();
}
