// The full tables: parsed when first opened, then filtered and sorted.
import { createButton, createElement, createMenu, downloadBlob, runOnFirstOpen } from "../dom.js";
import { preserveState } from "../saved-state.js";
import { FilterError, filterRows } from "./row-filter.js";
import { compareRows, formatLevel, loadTable, readCsvBlob } from "./table-data.js";
import { TableView } from "./table-view.js";

const ROWS_PER_PAGE = 50;
const MAX_MENU_LEVELS = 300;

class FullTable {
  #query = "";
  #levelTexts = new Map(); // the level that each menu selects, by column name
  #printedFilter = createElement("p", { className: "note print-only" });

  constructor(details, table) {
    this.table = table;
    const orderColumns = table.labelColumns.filter((column) => column.name !== "measure");
    const rows = Array.from({ length: table.rowCount }, (_, row) => row);
    this.configOrder = rows.sort((a, b) => compareRows(orderColumns, a, b));
    this.view = new TableView(table.columns, ROWS_PER_PAGE, (column) =>
      this.#sortBy(column, column === this.sortColumn ? -this.sortSign : 1),
    );
    const saved = preserveState(details.dataset.file, () => ({
      query: this.#query,
      levelTexts: [...this.#levelTexts],
      sort: [this.sortColumn?.name, this.sortSign],
      start: this.view.start,
    }));
    this.#query = saved?.query ?? "";
    const menus = this.#createLevelMenus(new Map(saved?.levelTexts));
    details.querySelector(".controls").prepend(this.#createSearchInput());
    details.append(
      createElement("div", { className: "fields" }, ...menus, ...this.#createSortControls()),
      this.#printedFilter,
      this.view.element,
    );
    const [sortName, sortSign] = saved?.sort ?? [];
    this.#sortBy(table.getColumn(sortName), sortSign ?? 1, saved?.start);
  }

  #createSearchInput() {
    const { name } = this.table.getColumn("estimate") ?? this.table.columns.at(-1);
    return createElement("input", {
      type: "search",
      ariaLabel: "Filter rows",
      placeholder: `Filter by any word, or as in ${name}>0`,
      value: this.#query,
      oninput: ({ target }) => {
        this.#query = target.value;
        this.#update();
      },
    });
  }

  #createLevelMenus(savedTexts) {
    const hasMenu = ({ levels }) => levels?.length > 1 && levels.length <= MAX_MENU_LEVELS;
    return this.table.columns.filter(hasMenu).map(({ name, title, levels }) => {
      const options = [["", "All"], ...levels.map((level) => [level.text, formatLevel(level)])];
      const [initialText] = options.find(([text]) => text === savedTexts.get(name)) ?? [""];
      this.#levelTexts.set(name, initialText);
      return createMenu(title, options, initialText, (text) => {
        this.#levelTexts.set(name, text);
        this.#update();
      });
    });
  }

  /** Create the controls that sort on a phone, which hides the headers of label columns. */
  #createSortControls() {
    const options = this.table.columns.map(({ name, title }) => [name, title]);
    this.sortMenu = createMenu("Sort by", [["", "Config order"], ...options], "", (name) =>
      this.#sortBy(this.table.getColumn(name), 1),
    );
    this.reverseButton = createButton("Reverse", () =>
      this.#sortBy(this.sortColumn, -this.sortSign),
    );
    const controls = [this.sortMenu, this.reverseButton];
    for (const control of controls) control.classList.add("phone-only");
    return controls;
  }

  #sortBy(column, sign, start) {
    Object.assign(this, { sortColumn: column, sortSign: sign });
    const direction = sign > 0 ? "ascending" : "descending";
    this.view.headers.forEach((header, i) => {
      header.ariaSort = this.table.columns[i] === column ? direction : null;
    });
    this.sortMenu.control.value = column?.name ?? "";
    this.reverseButton.ariaPressed = sign < 0;
    const rows = this.configOrder;
    this.sortedRows = column?.sortRows(rows, sign) ?? (sign > 0 ? rows : rows.toReversed());
    this.#update(start);
  }

  #update(start = 0) {
    let rows = this.sortedRows;
    const conditions = [];
    for (const [name, text] of this.#levelTexts) {
      if (!text) continue;
      const { title, levels, codes } = this.table.getColumn(name);
      const code = levels.findIndex((level) => level.text === text);
      rows = rows.filter((row) => codes[row] === code);
      conditions.push(`${title} = ${formatLevel(levels[code])}`);
    }
    const description = [...conditions, this.#query.trim()].filter(Boolean).join(", ");
    this.#printedFilter.textContent = description && `Filter: ${description}`;
    try {
      this.view.showRows(filterRows(this.table, rows, this.#query), start);
    } catch (error) {
      if (!(error instanceof FilterError)) throw error;
      this.view.showRows([], 0, error.message);
    }
  }
}

export function initializeFullTables() {
  for (const details of document.querySelectorAll(".full-table")) {
    const link = details.querySelector("a[download]");
    link.onclick = async (event) => {
      event.preventDefault();
      downloadBlob(await readCsvBlob(details), link.download.replace(/\.gz$/, ""));
    };
    runOnFirstOpen(details, async () => new FullTable(details, await loadTable(details)));
  }
}
