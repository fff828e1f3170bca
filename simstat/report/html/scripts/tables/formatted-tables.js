// The tables that are in the page as HTML: row labels for phones, and collapsing of long ones.
import { createButton } from "../dom.js";

const COLLAPSED_ROW_COUNT = 18; // as in tables.css
const SELF_DESCRIBING_HEADER = /^(method|estimand|measure|term|factor|level)$/i;

/** Copy all labels of each row into its first cell, the only sticky one on a phone. */
export function stackRowLabels(table) {
  const headers = [...table.tHead.lastElementChild.querySelectorAll(".label")];
  if (headers.length < 2) return;
  for (const row of table.tBodies[0].rows) {
    row.cells[0].dataset.labels = headers
      .map((header, i) => [header.textContent, row.cells[i].textContent])
      .filter(([, text]) => text && text !== "–")
      .map(([name, text]) => (SELF_DESCRIBING_HEADER.test(name) ? text : `${name}\u00a0= ${text}`))
      .join(", ");
  }
  table.classList.add("stacked");
}

function collapseTable(table) {
  function expandTable() {
    table.classList.remove("collapsed");
    table.parentNode.focus({ preventScroll: true });
    button.remove();
  }
  const text = `Show ${table.tBodies[0].rows.length - COLLAPSED_ROW_COUNT} more rows`;
  const button = createButton(text, expandTable, { className: "quiet expand" });
  table.classList.add("collapsed");
  table.parentNode.after(button);
}

export function initializeFormattedTables() {
  document.querySelectorAll("table").forEach(stackRowLabels);
  const longTables = ".block > .scroll table:has(tbody tr:nth-child(25))";
  document.querySelectorAll(longTables).forEach(collapseTable);
}
