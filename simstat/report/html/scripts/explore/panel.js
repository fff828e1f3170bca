// The Explore panel of each study: its menus, chart, downloads and config entry.
import { createButton, createElement, createMenu, downloadBlob, runOnFirstOpen } from "../dom.js";
import { exportPng, exportSvg } from "../figures/image-export.js";
import { preserveState } from "../saved-state.js";
import { formatLevel } from "../tables/table-data.js";
import { buildChartData } from "./chart-data.js";
import {
  buildChartModel,
  buildInitialModel,
  listLevelCodes,
  serializeChoices,
} from "./chart-model.js";
import { ChartView, loadChartLibrary } from "./chart-view.js";
import { createFigureName, formatConfigEntry } from "./config-entry.js";
import { loadStudy } from "./study-data.js";
import { readFragment, writeFragment } from "./url-fragment.js";

const TYPE_LABELS = { line: "Line", lollipop: "Lollipop", heat_map: "Heat map" };
const MAX_FILTER_LEVELS = 1000;

function describeChart(model, { points, notes }) {
  const sentences = ["Each mark is one row of the full table, and nothing is averaged."];
  const automaticColumns = model.panelColumns.filter((column) => column !== model.panels);
  if (automaticColumns.length) {
    const names = new Intl.ListFormat("en-GB").format(automaticColumns.map(({ title }) => title));
    sentences.push(`So the levels of ${names} have panels of their own.`);
  }
  if (model.type !== "heat_map") {
    if (points.some(({ low, high }) => low < high))
      sentences.push("Bars are 95% Monte Carlo intervals.");
  } else {
    if (points.some((point) => point.departs))
      sentences.push("An asterisk marks an estimate that is off its target.");
    if (points.some((point) => point.isUnstable))
      sentences.push("A question mark follows an unstable estimate.");
    if (points.some((point) => point.value !== point.estimate))
      sentences.push("Values past the ends of the colour scale have the colour of the end.");
  }
  return [...notes, ...sentences].join(" ");
}

class ExplorePanel {
  #menus = createElement("div", {
    className: "fields",
    role: "group",
    ariaLabel: "Chart settings",
  });
  #filters = createElement("div", {
    className: "fields filters",
    role: "group",
    ariaLabel: "Filters",
  });
  #title = createElement("p", { className: "title" });
  #caption = createElement("p", { className: "caption", role: "status" });
  #configCode = createElement("code");
  #copyStatus = createElement("p", { className: "note", role: "status" });
  #config = createElement("div", { className: "config-entry", hidden: true });

  constructor(details, study) {
    this.study = study;
    this.view = new ChartView(study);
    this.#config.append(
      this.#copyStatus,
      createElement("pre", { className: "scroll", tabIndex: 0 }, this.#configCode),
    );
    const downloadImage = async (extension, createBlob) => {
      const fileName = `${study.name}-${createFigureName(this.model)}.${extension}`;
      if (this.view.svg) downloadBlob(await createBlob(this.view.svg, "px"), fileName);
    };
    const actions = createElement(
      "div",
      { className: "controls" },
      createButton("Download SVG", () => downloadImage("svg", exportSvg)),
      createButton("Download PNG", () => downloadImage("png", exportPng)),
      createButton("Copy as config", () => this.#copyConfig()),
    );
    const toolbar = createElement("div", { className: "toolbar" }, this.#menus, this.#filters);
    details.append(toolbar, this.#title, this.view.element, this.#caption, actions, this.#config);
    new ResizeObserver(() => {
      const width = this.view.element.clientWidth;
      if (this.model && width && Math.abs(width - this.view.renderedWidth) > 24) {
        this.view.render(this.model, this.data);
      }
    }).observe(this.view.element);
  }

  /** Show the chart of `choices`, or else the initial one. */
  show(choices) {
    const { study } = this;
    const model = choices ? buildChartModel(study, choices) : buildInitialModel(study);
    const data = buildChartData(study, model);
    Object.assign(this, { model, data, choices: serializeChoices(model) });
    this.#updateMenus();
    const filterPhrases = [...model.filters].map(([column, code]) => column.levels[code].phrase);
    const heading = model.measure.heading + (model.x ? ` by ${model.x.title}` : "");
    this.#title.textContent = [heading, ...filterPhrases].join(", ");
    this.view.element.ariaLabel = this.#title.textContent;
    this.#caption.textContent = data.points.length ? describeChart(model, data) : "";
    this.#configCode.textContent = formatConfigEntry(model, data);
    this.#copyStatus.textContent = "";
    return this.view.render(model, data);
  }

  #change(changes) {
    // A role that no column could take is chosen afresh when one can.
    const series = this.model.available.otherColumns.length ? this.choices.series : undefined;
    this.show({ ...this.choices, series, ...changes });
    writeFragment(this.study.name, this.choices);
  }

  #updateMenus() {
    const { model, choices } = this;
    const { types, xColumns, otherColumns, panelColumns } = model.available;
    const listColumns = (columns) => columns.map(({ name, title }) => [name, title]);
    const none = ["", "None"];
    const [xCaption, seriesCaption] = {
      line: ["X axis", "Series"],
      lollipop: ["Rows", "Series"],
      heat_map: ["X axis", "Y axis"],
    }[model.type];
    const createChoiceMenu = ([name, caption, options]) => {
      const menu = createMenu(caption, options, choices[name], (value) =>
        this.#change({ [name]: value }),
      );
      Object.assign(menu.control, { name, disabled: options.length < 2 });
      return menu;
    };
    const menus = [
      ["measure", "Measure", this.study.measures.map(({ text, heading }) => [text, heading])],
      ["type", "Chart", types.map((type) => [type, TYPE_LABELS[type]])],
      ["x", xCaption, [...(model.type === "lollipop" ? [none] : []), ...listColumns(xColumns)]],
      ["series", seriesCaption, [none, ...listColumns(otherColumns)]],
      ["panels", "Panels", [["", "As needed"], ...listColumns(panelColumns)]],
      [
        "scale",
        "Scale",
        [
          ["auto", "Automatic"],
          ["linear", "Linear"],
          ["log", "Log"],
        ],
      ],
    ];
    const focusedName = this.#menus.parentNode.querySelector(":focus")?.name;
    this.#menus.replaceChildren(...menus.map(createChoiceMenu));
    this.#filters.replaceChildren(...otherColumns.map((column) => this.#createFilterMenu(column)));
    const selects = [...this.#menus.parentNode.querySelectorAll("select")];
    selects.find(({ name }) => name === focusedName)?.focus({ preventScroll: true });
  }

  #createFilterMenu(column) {
    const { filters } = this.choices;
    const options = listLevelCodes(column, this.model.measure.rows)
      .slice(0, MAX_FILTER_LEVELS)
      .map((code) => [column.levels[code].text, formatLevel(column.levels[code])]);
    const menu = createMenu(
      column.title,
      [["", "All"], ...options],
      filters.get(column.name) ?? "",
      (text) => this.#change({ filters: new Map(filters).set(column.name, text) }),
    );
    menu.control.name = `where.${column.name}`;
    return menu;
  }

  async #copyConfig() {
    this.#config.hidden = false;
    const instruction = `Add it to “report:” in the study ${this.study.name}.`;
    try {
      await navigator.clipboard.writeText(this.#configCode.textContent);
      this.#copyStatus.textContent = `Copied. ${instruction}`;
    } catch {
      getSelection().selectAllChildren(this.#configCode);
      this.#copyStatus.textContent = `Copy this entry. ${instruction}`;
    }
  }
}

function initializePanel(details) {
  const name = details.dataset.study;
  let panel;
  let choices; // until the panel exists
  const saved = preserveState(`explore ${name}`, () => {
    const current = panel?.choices ?? choices;
    return current && { ...current, filters: [...current.filters] };
  });
  if (saved) choices = { ...saved, filters: new Map(saved.filters) };
  details.hidden = false;
  const ready = runOnFirstOpen(details, async () => {
    loadChartLibrary();
    panel = new ExplorePanel(details, await loadStudy(details));
    await panel.show(choices);
  });
  /** Open the panel with `newChoices`, and return a promise that the chart is shown. */
  return (newChoices) => {
    choices = newChoices;
    details.open = true;
    return panel ? panel.show(choices) : ready;
  };
}

export function initializeExplorePanels() {
  const elements = [...document.querySelectorAll(".explore")];
  const panels = new Map(
    elements.map((details) => [details.dataset.study, { details, open: initializePanel(details) }]),
  );
  async function applyFragment(shouldScroll) {
    const entries = [...readFragment()].filter(([name]) => panels.has(name));
    await Promise.all(entries.map(([name, choices]) => panels.get(name).open(choices)));
    if (shouldScroll && entries.length) panels.get(entries[0][0]).details.scrollIntoView();
  }
  addEventListener("hashchange", () => applyFragment(true));
  applyFragment(performance.getEntriesByType("navigation")[0]?.type !== "reload");
}
