// From the reader's choices to the panels, series and points of a chart.
//
// The choices are { measure, type, x, series, panels, scale, filters }. All are texts, except that
// `filters` maps column names to levels. As in a `figure:` entry of the config, a column that varies
// and has no other role gets panels, so that every point is one row and nothing is averaged.
import { compareRows, MISSING_LEVEL } from "../tables/table-data.js";

export const MAX_PANELS = 24;
export const MAX_SERIES = 20;
export const MAX_POINTS = 1200;
const MAX_INITIAL_PANELS = 6;
const MAX_INITIAL_SERIES = 10;
const LOG_SCALE_RATIO = 1000;

/** Return the distinct codes of `column` in `rows`, in the config's order. */
export function listCodes(column, rows) {
  const codes = new Set();
  for (const row of rows) codes.add(column.codes[row]);
  return [...codes].sort((a, b) => (a >>> 0) - (b >>> 0));
}

export const listLevelCodes = (column, rows) =>
  listCodes(column, rows).filter((code) => code !== MISSING_LEVEL);
const isVarying = (column, rows) => rows.some((row) => column.codes[row] !== column.codes[rows[0]]);
const findColumn = (columns, name) => columns.find((column) => column.name === name);
const getRowKey = (columns, row) => columns.map(({ codes }) => codes[row]).join();

/** Group `rows` by their levels in `columns`, in the config's order. */
export function groupRows(rows, columns) {
  const groups = [...Map.groupBy(rows, (row) => getRowKey(columns, row)).values()];
  return groups.sort(([a], [b]) => compareRows(columns, a, b));
}

/** Return whether `column` is numeric in `rows`, counting the λ that `map` implies. */
export function isNumericAxis(study, column, rows) {
  const positions = study.getPositions(column);
  return rows.every((row) => column.codes[row] === MISSING_LEVEL || !Number.isNaN(positions[row]));
}

/** Return the numeric setting with the most levels. A factor qualifies only if every row has it. */
function chooseNumericColumn(study, columns, rows) {
  const countLevels = (column) => listLevelCodes(column, rows).length;
  return columns
    .filter((column) => isNumericAxis(study, column, rows))
    .filter((column) => !study.unconnectedFactors.includes(column.name))
    .filter(
      (column) => column.role !== "factor" || !listCodes(column, rows).includes(MISSING_LEVEL),
    )
    .toSorted((a, b) => countLevels(a) - countLevels(b))
    .at(-1);
}

/** Apply one key of `where`. A method with no swept setting passes a filter on a setting. */
function applyFilter(study, rows, column, code) {
  const settings = study.columns.filter(({ role }) => role === "setting");
  const isExempt = (row) =>
    column.role === "setting"
      ? settings.every(({ codes }) => codes[row] === MISSING_LEVEL)
      : column.role === "estimand" && column.codes[row] === MISSING_LEVEL;
  return rows.filter((row) => column.codes[row] === code || isExempt(row));
}

/** Split `rows` into panels. A method that lacks a panel's setting is in every such panel. */
function splitIntoPanels(rows, columns) {
  const groups = groupRows(rows, columns);
  const isWildcard = (column, row) =>
    column.role !== "factor" && column.codes[row] === MISSING_LEVEL;
  const partialGroups = groups.filter(([row]) => columns.some((column) => isWildcard(column, row)));
  const mergedGroups = new Set();
  const panels = groups.map((group) => {
    const matchesPanel = ([row]) =>
      columns.every((c) => isWildcard(c, row) || c.codes[row] === c.codes[group[0]]);
    const additions = partialGroups.filter((other) => other !== group && matchesPanel(other));
    for (const addition of additions) mergedGroups.add(addition);
    return group.concat(...additions);
  });
  return panels.filter((_, i) => !mergedGroups.has(groups[i]));
}

/** Return "log" for positive estimates that span decades and are neither rates nor near a target. */
function chooseScale(study, measure, rows) {
  if (measure.isProportion || rows.some((row) => Number.isFinite(study.getTarget(row))))
    return "linear";
  const estimates = new Float64Array(rows.map((row) => study.getNumber("estimate", row))).sort();
  return estimates[0] > 0 && estimates.at(-1) > LOG_SCALE_RATIO * estimates[0] ? "log" : "linear";
}

/** Validate `requested` against the rows of its measure, and fill in what it lacks. */
function resolveChoices(study, requested) {
  const measure =
    study.measures.find(({ text }) => text === requested.measure) ?? study.measures[0];
  const columns = study.columns.filter((column) => isVarying(column, measure.rows));
  const xColumns = columns.filter((column) => listLevelCodes(column, measure.rows).length > 1);
  const numericColumn = chooseNumericColumn(study, xColumns, measure.rows);
  const types = xColumns.length ? ["line", "lollipop", "heat_map"] : ["lollipop"];
  const defaultType = numericColumn ? "line" : "lollipop";
  const type = types.includes(requested.type) ? requested.type : defaultType;
  const defaultX = type === "lollipop" ? undefined : (numericColumn ?? xColumns[0]);
  const x = findColumn(xColumns, requested.x) ?? defaultX;
  const otherColumns = columns.filter((column) => column !== x);
  const hasFewLevels = (column) => listCodes(column, measure.rows).length <= MAX_INITIAL_SERIES;
  const defaultSeries = findColumn(otherColumns, "method") ?? otherColumns.findLast(hasFewLevels);
  const series =
    requested.series === ""
      ? undefined
      : (findColumn(otherColumns, requested.series) ?? defaultSeries);
  const panelColumns = otherColumns.filter((column) => column !== series);
  const filters = new Map();
  for (const column of otherColumns) {
    const hasText = (code) => column.levels[code].text === requested.filters.get(column.name);
    const code = listLevelCodes(column, measure.rows).find(hasText);
    if (code !== undefined) filters.set(column, code);
  }
  const scaleChoice = ["linear", "log"].includes(requested.scale) ? requested.scale : "auto";
  const panels = findColumn(panelColumns, requested.panels);
  const available = { types, xColumns, otherColumns, panelColumns };
  return { measure, type, x, series, panels, scaleChoice, filters, available };
}

/** Return the chart that `requested` describes: its choices, and its rows by panel and series. */
export function buildChartModel(study, requested) {
  const choices = resolveChoices(study, requested);
  const { x, series, panels, type } = choices;
  let rows = choices.measure.rows;
  for (const [column, code] of choices.filters) rows = applyFilter(study, rows, column, code);
  const hasCellsWithoutX =
    type === "line" && x.role === "factor" && listCodes(x, rows).includes(MISSING_LEVEL);
  if (hasCellsWithoutX) rows = rows.filter((row) => x.codes[row] !== MISSING_LEVEL);
  const varyingColumns = choices.available.otherColumns.filter((column) => isVarying(column, rows));
  const isSeriesColumn = (column) =>
    column === series ||
    (series?.role === "method" && column.role === "setting" && column !== panels);
  const seriesColumns = varyingColumns.filter(isSeriesColumn);
  const panelColumns = varyingColumns
    .filter((column) => !isSeriesColumn(column))
    .toSorted((a, b) => (b === panels) - (a === panels));
  const scale =
    choices.scaleChoice === "auto"
      ? chooseScale(study, choices.measure, rows)
      : choices.scaleChoice;
  const seriesRows = groupRows(rows, seriesColumns);
  const panelRows = splitIntoPanels(rows, panelColumns);
  return {
    ...choices,
    scale,
    seriesColumns,
    panelColumns,
    seriesRows,
    panelRows,
    hasCellsWithoutX,
  };
}

/** Return the choices of `model` in the form that `buildChartModel` takes. */
export function serializeChoices({ measure, type, x, series, panels, scaleChoice, filters }) {
  const texts = [...filters].map(([column, code]) => [column.name, column.levels[code].text]);
  return {
    measure: measure.text,
    type,
    x: x?.name ?? "",
    series: series?.name ?? "",
    panels: panels?.name ?? "",
    scale: scaleChoice,
    filters: new Map(texts),
  };
}

/** Return the first chart to show. Filters are added until it has few panels and series. */
export function buildInitialModel(study) {
  const requested = { measure: study.defaultMeasure, filters: new Map() };
  for (;;) {
    const model = buildChartModel(study, requested);
    const crowdedColumns = [
      ...(model.seriesRows.length > MAX_INITIAL_SERIES ? model.seriesColumns : []),
      ...(model.panelRows.length > MAX_INITIAL_PANELS ? model.panelColumns : []),
    ];
    const rows = model.panelRows.flat().filter((row) => model.x?.codes[row] !== MISSING_LEVEL);
    const findLevel = (column) => column.levels[listLevelCodes(column, rows)[0]];
    const column = crowdedColumns.find((c) => !requested.filters.has(c.name) && findLevel(c));
    if (!column) return model;
    requested.filters.set(column.name, findLevel(column).text);
  }
}
