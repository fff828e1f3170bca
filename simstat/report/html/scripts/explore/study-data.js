// A study's results in the form that the Explore panel uses.
import { decompress } from "../compression.js";
import { formatNumber } from "../numbers.js";
import { findTableElement, loadTable, MISSING_LEVEL } from "../tables/table-data.js";

const RESULT_FIELDS = ["estimate", "mcse", "low", "high", "theory", "verdict", "replications"];

/** Return the levels of `row` in `columns` as text: "ridge, λ = 0.1, n = 50". */
export function describeRow(columns, row) {
  return columns
    .filter((column) => column.codes[row] !== MISSING_LEVEL)
    .toSorted((a, b) => (b.role === "method") - (a.role === "method"))
    .map((column) => column.getLevel(row).phrase)
    .join(", ");
}

/** Load the study of the Explore panel `details`. */
export async function loadStudy(details) {
  const name = details.dataset.study;
  const [table, metadata] = await Promise.all([
    loadTable(findTableElement(details.closest("section"), `${name}.csv`)),
    decompress(details.dataset.metadata).json(),
  ]);
  const measureColumn = table.getColumn("measure");
  const measures = measureColumn.levels.map((level) => ({ ...level, rows: [] }));
  table.getColumn("estimate").numbers.forEach((estimate, row) => {
    if (Number.isFinite(estimate)) measures[measureColumn.codes[row]].rows.push(row);
  });
  const columns = table.labelColumns.filter((column) => column !== measureColumn);
  const impliedLambdas = new Map(metadata.impliedLambdas);
  const positions = new Map(columns.map((column) => [column, null]));
  return {
    name,
    columns,
    measures: measures.filter(({ rows }) => rows.length),
    defaultMeasure: metadata.defaultMeasure,
    /** The factors along which the design has few scenarios that agree in all others. */
    unconnectedFactors: metadata.unconnectedFactors,
    departingRows: new Set(metadata.departingRows),
    getTarget: (row) => metadata.targets[row] ?? Number.NaN,
    getVerdict: (row) => table.getColumn("verdict").texts[row],
    /** Return a result, or NaN. Only the rows of a chart are parsed. */
    getNumber: (field, row) =>
      Number.parseFloat(table.getColumn(field).texts[row].replace("inf", "Infinity")),
    /** Return each row's position on a numeric axis of `column`, or NaN. */
    getPositions(column) {
      if (!positions.get(column)) {
        const values = column.levels.map((level) =>
          level.isNumber ? Number(level.text) : Number.NaN,
        );
        const byRow = new Float64Array(column.codes).map((code) => values[code]);
        if (column.name === "lambda") for (const [row, value] of impliedLambdas) byRow[row] = value;
        positions.set(column, byRow);
      }
      return positions.get(column);
    },
    /** Return the texts of the tooltip of `row`. */
    getFields: (row) => ({
      ...Object.fromEntries(
        RESULT_FIELDS.map((field) => [field, table.getColumn(field).texts[row]]),
      ),
      heading: measureColumn.getLevel(row).heading,
      settings: describeRow(columns, row),
      target: formatNumber(String(metadata.targets[row] ?? "")),
    }),
  };
}
