// The dialog that shows the rows behind a computed sentence.
import { createButton, createElement } from "./dom.js";
import { formatCount } from "./numbers.js";
import { findTableElement, loadTable } from "./tables/table-data.js";
import { TableView } from "./tables/table-view.js";

const ROWS_PER_PAGE = 12;

async function createEvidenceContent(section, { table: fileName, rows }) {
  const table = await loadTable(findTableElement(section, fileName));
  const embeddedRows = rows.filter((row) => row < table.rowCount);
  const columns = table.columns.filter(({ texts }) => embeddedRows.some((row) => texts[row]));
  const view = new TableView(columns, ROWS_PER_PAGE);
  view.showRows(embeddedRows);
  const rowCount = rows.length === 1 ? "1 row" : `${formatCount(rows.length)} rows`;
  const omittedCount = rows.length - embeddedRows.length;
  const omission = omittedCount
    ? ` Of these, ${formatCount(omittedCount)} are only in that file, not in this page.`
    : "";
  const note = createElement(
    "p",
    { className: "note" },
    `This sentence rests on ${rowCount} of ${fileName}.${omission}`,
  );
  return embeddedRows.length ? [note, view.element] : [note];
}

async function showEvidence(section, finding) {
  const dialog = createElement("dialog", { className: "evidence", ariaLabel: "Evidence" });
  const header = createElement(
    "div",
    { className: "dialog-header" },
    createElement("p", { className: "eyebrow" }, "Evidence"),
    createButton("Close", () => dialog.close(), { className: "quiet" }),
  );
  const sentence = createElement("blockquote", {}, finding.text);
  dialog.append(
    createElement("div", {}, header, sentence, ...(await createEvidenceContent(section, finding))),
  );
  dialog.onclick = ({ target }) => target === dialog && dialog.close(); // on the backdrop
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
}

function attachEvidence(sentence, section, finding) {
  Object.assign(sentence, { role: "button", tabIndex: 0, ariaHasPopup: "dialog" });
  sentence.title = "Show the rows behind this sentence";
  // A drag that selects text also ends in a click.
  sentence.onclick = () => getSelection().isCollapsed && showEvidence(section, finding);
  sentence.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    showEvidence(section, finding);
  };
}

export function initializeEvidence() {
  const summaries = document.querySelectorAll(".findings > li");
  document.querySelectorAll(".findings-data").forEach((script, studyIndex) => {
    const section = script.closest("section");
    const findings = JSON.parse(script.text);
    for (const container of [summaries[studyIndex], section]) {
      for (const sentence of container.querySelectorAll("[data-finding]")) {
        const finding = findings[sentence.dataset.finding];
        if (finding.rows.length) attachEvidence(sentence, section, finding);
      }
    }
  });
}
