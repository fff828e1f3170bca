// A paginated view of some rows of an embedded table.
import { createBadge, createButton, createElement } from "../dom.js";
import { formatCount } from "../numbers.js";
import { stackRowLabels } from "./formatted-tables.js";

const getClassName = (column) => (column.isLabel ? "label" : column.isNumeric ? "number" : "");

function createCell(column, row) {
  const text = column.texts[row];
  if (column.name === "verdict" && text) return createElement("td", {}, createBadge(text));
  const properties = { className: getClassName(column), title: text };
  return createElement("td", properties, column.formatCell(row));
}

export class TableView {
  #rows = [];
  #body = createElement("tbody");
  #status = createElement("output");
  start = 0;

  /** If `onHeaderClick` is given, the headers are buttons that call it with their column. */
  constructor(columns, pageSize, onHeaderClick) {
    Object.assign(this, { columns, pageSize });
    this.headers = columns.map((column) => {
      const properties = { scope: "col", className: getClassName(column), title: column.name };
      const content = onHeaderClick
        ? createButton(column.title, () => onHeaderClick(column), { className: "sort" })
        : column.title;
      return createElement("th", properties, content);
    });
    const head = createElement("thead", {}, createElement("tr", {}, ...this.headers));
    this.table = createElement("table", {}, head, this.#body);
    this.previousButton = this.#createPageButton("Previous", -pageSize);
    this.nextButton = this.#createPageButton("Next", pageSize);
    const scrollProperties = { className: "scroll", tabIndex: 0, role: "group", ariaLabel: "Rows" };
    const footer = [this.#status, this.previousButton, this.nextButton];
    this.element = createElement(
      "div",
      { className: "table-view" },
      createElement("div", scrollProperties, this.table),
      createElement("div", { className: "pagination" }, ...footer),
    );
  }

  // A disabled button would lose the keyboard focus, so these only set aria-disabled.
  #createPageButton(text, offset) {
    return createButton(text, ({ target }) => {
      if (target.ariaDisabled !== "true") this.showRows(this.#rows, this.start + offset);
    });
  }

  /** Show the page of `rows` that begins at index `start`, or `emptyMessage` if it is empty. */
  showRows(rows, start = 0, emptyMessage = "No row matches.") {
    this.#rows = rows;
    this.start = start < rows.length ? start : 0;
    const pageRows = rows.slice(this.start, this.start + this.pageSize);
    const createRow = (row) =>
      createElement("tr", {}, ...this.columns.map((column) => createCell(column, row)));
    this.#body.replaceChildren(...pageRows.map(createRow));
    stackRowLabels(this.table);
    const stop = this.start + pageRows.length;
    const [first, last, total] = [this.start + 1, stop, rows.length].map(formatCount);
    this.#status.value = rows.length ? `Rows ${first} to ${last} of ${total}` : emptyMessage;
    this.previousButton.ariaDisabled = this.start === 0;
    this.nextButton.ariaDisabled = stop === rows.length;
  }
}
