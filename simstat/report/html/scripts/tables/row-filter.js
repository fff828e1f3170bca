// The filter of a full table. Every term must match: `n=50`, `mcse>=0.01` or `m!=2` in that
// column, and any other word in some column. Text matches as displayed or as in the CSV file.
import { equalsWhenRounded, parseNumber } from "../numbers.js";
import { formatLevel } from "./table-data.js";

const OPERATOR_ALIASES = new Map([
  ["≥", ">="],
  ["=>", ">="],
  ["≤", "<="],
  ["=<", "<="],
  ["≠", "!="],
  ["<>", "!="],
  ["==", "="],
]);

export class FilterError extends Error {}

const normalize = (text) => text.toLowerCase().replaceAll("−", "-").replaceAll("\u00a0", " ");
const stripQuotes = (text) => text.replace(/^(["'])(.*)\1$/, "$2");
const listSpellings = (level) => [level.text, level.label, formatLevel(level)].map(normalize);

/** Return a predicate on rows: the cell's number is `number`, or its text passes `testText`. */
function compileCellTest(column, number, testText) {
  if (column.levels) {
    const matches = column.levels.map(
      (level) =>
        listSpellings(level).some(testText) || equalsWhenRounded(parseNumber(level.text), number),
    );
    return (row) => matches[column.codes[row]] === true;
  }
  const { texts } = column;
  if (!column.isNumeric) return (row) => testText(normalize(texts[row]));
  if (Number.isNaN(number)) return (row) => testText(texts[row]);
  const { numbers } = column;
  return (row) => testText(texts[row]) || equalsWhenRounded(numbers[row], number);
}

function compileWord(columns, word) {
  const containsWord = (text) => text.includes(word);
  return columns
    .map((column) => compileCellTest(column, parseNumber(word), containsWord))
    .reduce((testOthers, test) => (row) => testOthers(row) || test(row));
}

function compileCondition(column, operator, operand) {
  const limit = parseNumber(operand.replaceAll(",", ""));
  if (operator === "=" || operator === "!=") {
    const isEqual = compileCellTest(column, limit, (text) => text === operand);
    return (row) => isEqual(row) === (operator === "=");
  }
  if (Number.isNaN(limit)) {
    throw new FilterError(`“${column.name}${operator}” needs a number, not “${operand}”.`);
  }
  const { numbers } = column;
  return (row) => {
    if (equalsWhenRounded(numbers[row], limit)) return operator.endsWith("=");
    return operator[0] === "<" ? numbers[row] < limit : numbers[row] > limit;
  };
}

/** Return a pattern for any of `texts`, longest first. Names and levels may contain spaces. */
function buildAlternation(texts) {
  const escaped = texts.map((text) => normalize(text).replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  return escaped.sort((a, b) => b.length - a.length).join("|") || "(?!)";
}

function buildTermPattern(columns) {
  const names = buildAlternation(columns.flatMap((column) => [column.name, column.title]));
  const spellings = columns.flatMap((column) => column.levels ?? []).flatMap(listSpellings);
  const levels = buildAlternation(spellings.filter((text) => /[\s,]/.test(text)));
  const operator = "[=<>!]=|<>|=[<>]|[=<>≥≤≠]";
  const value = `"[^"]*"|'[^']*'|${levels}|\\d{1,3}(?:,\\d{3})+(?!\\d)|[^\\s,;]*`;
  const condition = `(${names}|[^\\s,;=<>!≥≤≠]+)\\s*(${operator})\\s*(${value})`;
  return new RegExp(`${condition}|"[^"]*"|[^\\s,;]+`, "g");
}

/** Return the column `name`. If names differ only in case, `query` has the exact spelling. */
function findColumn(columns, name, query) {
  return (
    columns.find((column) => normalize(column.name) === name && query.includes(column.name)) ??
    columns.find((column) => [column.name, column.title].map(normalize).includes(name))
  );
}

/** Return the `rows` that match `query`. Throw a FilterError if it is invalid. */
export function filterRows({ columns }, rows, query) {
  if (!query.trim()) return rows;
  let matchingRows = rows;
  for (const [term, name, operator, operand] of normalize(query).matchAll(
    buildTermPattern(columns),
  )) {
    const column = name && findColumn(columns, name, query);
    if (term === "and" || (column && !operand)) continue; // an empty operand is still being typed
    const predicate = column
      ? compileCondition(column, OPERATOR_ALIASES.get(operator) ?? operator, stripQuotes(operand))
      : compileWord(columns, stripQuotes(term));
    if (name && !column && !columns[0].texts.some((_, row) => predicate(row))) {
      const names = columns.map((candidate) => candidate.name).join(", ");
      throw new FilterError(`There is no column “${name}”. The columns are ${names}.`);
    }
    matchingRows = matchingRows.filter(predicate);
  }
  return matchingRows;
}
