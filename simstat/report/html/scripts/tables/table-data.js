// The embedded CSV tables, parsed into columns. A row is identified by its index in the file.
import { decompress } from "../compression.js";
import { formatNumber, parseNumber } from "../numbers.js";

export const MISSING_LEVEL = -1;
const collator = new Intl.Collator("en", { numeric: true });
const tablesByElement = new Map();

/** Return the fields of `csv` by column, without the apostrophe that escapes a formula. */
function parseCsvColumns(csv) {
  const fieldPattern = /"(?:[^"]|"")*"|[^,\n]*/y;
  const columns = [];
  for (let start = 0, index = 0; start < csv.length; start = fieldPattern.lastIndex + 1) {
    fieldPattern.lastIndex = start;
    fieldPattern.test(csv); // unlike `exec`, it allocates nothing
    let text = csv.slice(start, fieldPattern.lastIndex);
    if (text[0] === '"') text = text.slice(1, -1).replaceAll('""', '"');
    columns[index] ??= [];
    columns[index].push(text[0] === "'" ? text.replace(/^'(?='*(\s*[=+\-@]|[\t\r]))/, "") : text);
    index = csv[fieldPattern.lastIndex] === "\n" ? 0 : index + 1;
  }
  return columns;
}

/** Compare two fields: numbers by value and first, then text. */
function compareFields(textA, textB, numberA, numberB) {
  if (Number.isNaN(numberA) && Number.isNaN(numberB)) return collator.compare(textA, textB);
  return Number.isNaN(numberA) - Number.isNaN(numberB) || (numberA > numberB) - (numberA < numberB);
}

/**
 * A column's `texts`, as in the file. A label column also has `levels`, in the config's order,
 * and `codes`, each row's index in them.
 */
class Column {
  #numbers;

  constructor(name, texts, { levels, ...metadata } = {}) {
    Object.assign(this, { name, texts, title: name }, metadata);
    if (levels) this.#encodeLevels(levels);
    this.isLabel = Boolean(levels) && name !== "verdict";
    this.isNumeric = !levels && this.numbers.every((x, row) => !Number.isNaN(x) || !texts[row]);
  }

  #encodeLevels(levels) {
    this.levels = levels;
    const codes = new Map([["", MISSING_LEVEL], ...levels.map(({ text }, code) => [text, code])]);
    // The file may spell a number differently, as 1.0 for 1.
    const numericCodes = new Map(
      levels.map(({ text, isNumber }, code) => [isNumber ? parseNumber(text) : null, code]),
    );
    this.codes = new Int32Array(this.texts.length);
    this.texts.forEach((text, row) => {
      if (!codes.has(text)) codes.set(text, numericCodes.get(parseNumber(text)) ?? MISSING_LEVEL);
      this.codes[row] = codes.get(text);
    });
  }

  get numbers() {
    if (!this.#numbers) {
      const { texts } = this;
      const numbers = new Float64Array(texts.length);
      for (let row = 0; row < texts.length; row++) {
        const isRepeated = row > 0 && texts[row] === texts[row - 1];
        numbers[row] = isRepeated ? numbers[row - 1] : parseNumber(texts[row]);
      }
      this.#numbers = numbers;
    }
    return this.#numbers;
  }

  getLevel(row) {
    return this.levels?.[this.codes[row]];
  }

  formatCell(row) {
    const level = this.getLevel(row);
    if (level) return formatLevel(level);
    return this.isNumeric ? formatNumber(this.texts[row]) : this.texts[row];
  }

  /** Return `rows` sorted by this column. Empty cells are last for either `sign`. */
  sortRows(rows, sign) {
    const filledRows = rows.filter((row) => this.texts[row]);
    const keys = this.levels ? this.#rankRowsByLevel() : this.numbers;
    const { texts } = this;
    filledRows.sort((a, b) => sign * compareFields(texts[a], texts[b], keys[a], keys[b]));
    return filledRows.concat(rows.filter((row) => !texts[row]));
  }

  #rankRowsByLevel() {
    const sortKeys = this.levels.map(({ text, label }) => [label, parseNumber(text)]);
    const compareCodes = (a, b) =>
      compareFields(sortKeys[a][0], sortKeys[b][0], sortKeys[a][1], sortKeys[b][1]);
    const ranks = [];
    for (const [rank, code] of [...sortKeys.keys()].sort(compareCodes).entries())
      ranks[code] = rank;
    return this.codes.map((code) => ranks[code]);
  }
}

/** Return the text of a level in tables and menus: its label, or a number's six digits. */
export function formatLevel({ text, label, isNumber, isUserLabel }) {
  return isNumber && !isUserLabel ? formatNumber(text) : label;
}

function getPayload(details) {
  return details.querySelector("a[download]").getAttribute("href").split(",")[1];
}

export function readCsvBlob(details) {
  return decompress(getPayload(details), "text/csv").blob();
}

async function parseTable(details) {
  const [csv, metadataEntries] = await Promise.all([
    decompress(getPayload(details)).text(),
    decompress(details.dataset.columns).json(),
  ]);
  const metadata = new Map(metadataEntries);
  const columns = parseCsvColumns(csv).map((fields) => {
    const name = fields.shift();
    return new Column(name, fields, metadata.get(name));
  });
  const getColumn = (name) => columns.find((column) => column.name === name);
  const labelColumns = [...metadata.keys()].map(getColumn).filter((column) => column?.isLabel);
  return { columns, labelColumns, getColumn, rowCount: columns[0].texts.length };
}

/** Return a promise of the table that the element `details` embeds. It is parsed once. */
export function loadTable(details) {
  if (!tablesByElement.has(details)) tablesByElement.set(details, parseTable(details));
  return tablesByElement.get(details);
}

/** Return the element of `section` that embeds the CSV file `fileName`. */
export function findTableElement(section, fileName) {
  return [...section.querySelectorAll(".full-table")].find(
    (details) => details.dataset.file === fileName,
  );
}

/** Compare two rows by their levels in `columns`. Missing levels are last. */
export function compareRows(columns, rowA, rowB) {
  for (const { codes } of columns) {
    if (codes[rowA] !== codes[rowB]) return (codes[rowA] >>> 0) - (codes[rowB] >>> 0);
  }
  return 0;
}
