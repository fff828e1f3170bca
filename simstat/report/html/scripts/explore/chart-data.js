// The points of a chart model, within the limits of what one chart shows.
import { formatCount } from "../numbers.js";
import { compareRows, MISSING_LEVEL } from "../tables/table-data.js";
import { groupRows, isNumericAxis, MAX_PANELS, MAX_POINTS, MAX_SERIES } from "./chart-model.js";
import { describeRow } from "./study-data.js";

const MAX_CATEGORIES = 60;
const MAX_LOLLIPOP_ROWS = 160;

/** Return whether ascending `levels` span a wide range and are more even on a log scale. */
function isLogSpaced(levels) {
  if (!(levels[0] > 0 && levels.at(-1) >= 20 * levels[0])) return false;
  const computeLargestGap = (values) =>
    Math.max(...values.slice(1).map((value, i) => value - values[i])) / (values.at(-1) - values[0]);
  return levels.length === 2 || computeLargestGap(levels.map(Math.log)) < computeLargestGap(levels);
}

function indexRows(groups) {
  return new Map(groups.flatMap((rows, index) => rows.map((row) => [row, index])));
}

/** Return the range of the value axis. Unstable estimates count only if there is no other. */
function computeDomain(points, isLog, hasIntervals) {
  const stablePoints = points.filter((point) => !point.isUnstable);
  const fields = hasIntervals ? ["value", "low", "high", "theory", "target"] : ["value", "target"];
  const values = (stablePoints.length ? stablePoints : points)
    .flatMap((point) => fields.map((field) => point[field]))
    .filter((value) => Number.isFinite(value) && (!isLog || value > 0))
    .map((value) => (isLog ? Math.log(value) : value));
  const [min, max] = values.length ? [Math.min(...values), Math.max(...values)] : [0, 0];
  const padding =
    (max - min) * (hasIntervals ? 0.06 : 0) || (max > min ? 0 : Math.abs(max) / 10 || 1);
  return [min - padding, max + padding].map((limit) => (isLog ? Math.exp(limit) : limit));
}

/** Move the values of `points` into `domain`, and flag the estimates that were outside it. */
function clampPoints(points, [min, max], isHeatMap) {
  const clamp = (value) => Math.max(min, Math.min(value, max));
  for (const point of points) {
    const overflow = isHeatMap ? 0 : (point.value > max) - (point.value < min);
    Object.assign(point, { min, max, overflow, estimate: point.value });
    for (const field of ["value", "low", "high"]) point[field] = clamp(point[field]);
    for (const field of ["theory", "target"]) {
      if (point[field] !== clamp(point[field])) point[field] = Number.NaN;
    }
  }
}

/** Select the leading series, categories and panels that fit, and describe what is omitted. */
function selectRows(study, model, notes) {
  function truncate(groups, limit, noun) {
    if (groups.length > limit) {
      notes.push(`Shown are the first ${limit} of ${formatCount(groups.length)} ${noun}.`);
    }
    return groups.slice(0, limit);
  }
  const { type, x } = model;
  const series = truncate(
    model.seriesRows,
    type === "heat_map" ? MAX_CATEGORIES : MAX_SERIES,
    "series",
  );
  let rows = series.flat();
  const isNumericX = type === "line" && isNumericAxis(study, x, rows);
  const hasCategory = (row) => type !== "line" || x.codes[row] !== MISSING_LEVEL;
  let categories = groupRows(rows.filter(hasCategory), x ? [x] : []);
  const maxStemGroups = Math.floor(MAX_LOLLIPOP_ROWS / series.length);
  const maxCategories =
    type === "lollipop" ? Math.min(maxStemGroups, MAX_CATEGORIES) : MAX_CATEGORIES;
  const limit = isNumericX ? Math.floor(MAX_POINTS / series.length) : maxCategories;
  categories = truncate(categories, limit, `levels of ${x?.title}`);
  rows = new Set([...categories.flat(), ...rows.filter((row) => !hasCategory(row))]);
  const allPanels = model.panelRows
    .map((panelRows) => ({ keyRow: panelRows[0], rows: panelRows.filter((row) => rows.has(row)) }))
    .filter((panel) => panel.rows.length);
  let pointCount = 0;
  const fittingPanels = allPanels.filter((panel) => {
    pointCount += panel.rows.length;
    return pointCount <= MAX_POINTS;
  });
  const panels = truncate(allPanels, Math.min(fittingPanels.length || 1, MAX_PANELS), "panels");
  if (notes.length) notes.push("Use the filters to see the rest.");
  return { series, categories, panels, isNumericX };
}

/** Return the points of `model`, the labels of their indices, and notes for the reader. */
export function buildChartData(study, model) {
  const { x, type, seriesColumns, panelColumns } = model;
  const notes = [];
  const { series, categories, panels, isNumericX } = selectRows(study, model, notes);
  const [seriesIndices, categoryIndices] = [indexRows(series), indexRows(categories)];
  const positions = isNumericX ? study.getPositions(x) : null;
  const createPoint = (row, panel) => ({
    row,
    panel,
    series: seriesIndices.get(row),
    x: isNumericX ? positions[row] : (categoryIndices.get(row) ?? Number.NaN),
    value: study.getNumber("estimate", row),
    low: study.getNumber("low", row),
    high: study.getNumber("high", row),
    theory: study.getNumber("theory", row),
    target: study.getTarget(row),
    isUnstable: study.getVerdict(row) === "unstable",
    disagrees: study.getVerdict(row) === "disagrees",
    departs: study.departingRows.has(row),
  });
  const pointsByPanel = panels.map(({ rows }, panel) =>
    rows
      .map((row) => createPoint(row, panel))
      .sort((a, b) => a.series - b.series || a.x - b.x || compareRows(study.columns, a.row, b.row)),
  );
  const points = pointsByPanel.flat();
  const isHeatMap = type === "heat_map";
  const hasOwnUnits = ({ name }) => name === "estimand" || name === "distribution";
  const hasFreeScales = !isHeatMap && !model.measure.isProportion && panelColumns.some(hasOwnUnits);
  for (const group of hasFreeScales ? pointsByPanel : [points]) {
    clampPoints(group, computeDomain(group, model.scale === "log", !isHeatMap), isHeatMap);
  }
  if (hasFreeScales) notes.push("Each panel has its own scale.");
  if (model.hasCellsWithoutX) notes.push(`Cells that have no ${x.title} are left out.`);
  const xLevels = [...new Set(points.map((point) => point.x))]
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  const describeCategory = ([row]) =>
    x?.getLevel(row)?.[type === "lollipop" ? "phrase" : "label"] ?? (x ? "–" : "");
  return {
    points,
    notes,
    xLevels,
    xScale: isNumericX ? (isLogSpaced(xLevels) ? "log" : "linear") : "category",
    seriesKeyRows: series.map(([row]) => row),
    seriesLabels: series.map(([row]) => describeRow(seriesColumns, row)),
    categoryLabels: categories.map(describeCategory),
    panelTitles: panels.map(({ keyRow }) => describeRow(panelColumns, keyRow)),
  };
}
