// The Vega specification of a chart. Fields have fixed names and hold indices. Users' text is only
// ever a literal, in a title or in the range of a scale, so Vega never reads it as an expression.
import {
  createColourBar,
  createLabelEncoding,
  createLookupScale,
  createSymbolLegends,
  estimateWidth,
} from "./vega-legends.js";
import {
  createHeatMapMarks,
  createLineMarks,
  createLollipopMarks,
  createPanelData,
} from "./vega-marks.js";

const COLOUR_COUNT = 10;
const SHAPES = [
  "circle",
  "square",
  "triangle-up",
  "diamond",
  "triangle-down",
  "cross",
  "triangle-left",
];
const FONT_SIZE = 12;
const MAX_LABEL_WIDTH = 220;
const COLUMN_GAP = 22;
const MIN_COLUMN_WIDTH = 240;
const TEXT_STYLE = { font: "Arial, Helvetica, 'Liberation Sans', sans-serif" };
const CONFIG = {
  text: TEXT_STYLE,
  style: { "guide-label": TEXT_STYLE, "guide-title": TEXT_STYLE, "group-title": TEXT_STYLE },
  aria: false,
  axis: {
    domainColor: "var(--axis)",
    gridColor: "var(--grid)",
    labelColor: "var(--muted)",
    labelFontSize: FONT_SIZE,
    labelLimit: MAX_LABEL_WIDTH,
    labelPadding: 6,
    ticks: false,
    titleColor: "var(--ink)",
    titleFontSize: FONT_SIZE,
    titleFontWeight: "normal",
    titlePadding: 8,
  },
  axisY: { domain: false },
  legend: {
    orient: "top",
    direction: "horizontal",
    layout: { top: { direction: "vertical", margin: 6, offset: 12 } },
    labelColor: "var(--ink)",
    labelFontSize: FONT_SIZE,
    labelLimit: 320,
    columnPadding: 14,
    titleColor: "var(--ink)",
    titleFontSize: FONT_SIZE,
    titleFontWeight: "normal",
  },
  title: { color: "var(--ink)", fontSize: FONT_SIZE, anchor: "start", frame: "group", offset: 6 },
};

/** Return the size of each panel and the number of columns, for `availableWidth` pixels. */
function computeLayout(model, data, availableWidth) {
  const isLine = model.type === "line";
  const hasSeriesRows = model.type === "heat_map" || (model.type === "lollipop" && !model.x);
  const rowLabels = hasSeriesRows ? data.seriesLabels : data.categoryLabels;
  const labelLimit = Math.min(MAX_LABEL_WIDTH, 0.4 * availableWidth);
  const gutter = isLine ? 66 : Math.min(estimateWidth(rowLabels), labelLimit) + 18;
  const tileCount = model.type === "heat_map" ? data.xLevels.length : 0;
  const minColumnWidth = Math.max(
    MIN_COLUMN_WIDTH,
    gutter + Math.max(170, 46 * tileCount + COLUMN_GAP + 6),
  );
  const panelCount = data.panelTitles.length;
  const maxColumns = Math.min(
    panelCount === 4 ? 2 : 3,
    Math.floor(availableWidth / minColumnWidth),
  );
  const columns = Math.max(1, Math.min(panelCount, maxColumns));
  const width = Math.floor((availableWidth - 12 - COLUMN_GAP * (columns - 1)) / columns - gutter);
  const rowHeight = hasSeriesRows ? 28 : 11 * (data.seriesLabels.length + 1);
  const height = isLine
    ? Math.round(Math.min(320, Math.max(160, 0.62 * width)))
    : rowHeight * rowLabels.length;
  return { columns, width, height, hasSeriesRows, rowLabels, labelLimit, availableWidth };
}

/** Return the colour index of each series. A method keeps its colour from the report's figures. */
function assignStyleIndices({ available, panelColumns }, { seriesKeyRows }) {
  const method = available.otherColumns.find(
    (column) => column.role === "method" && !panelColumns.includes(column),
  );
  const codes = seriesKeyRows.map((row) => method?.codes[row]);
  const areDistinct = new Set(codes.map((code) => code % COLOUR_COUNT)).size === codes.length;
  return areDistinct && codes[0] !== undefined ? codes : [...codes.keys()];
}

function createValueAxis(model, orient, length) {
  const { isProportion, heading } = model.measure;
  const text = isProportion
    ? "format(datum.value, '.4~%')"
    : "format(datum.value, datum.value && abs(log(abs(datum.value)) / LN10 - 1) > 5 ? '.2~e' : ',.6~r')";
  const isLog = model.scale === "log";
  return {
    scale: "value",
    orient,
    title: heading,
    grid: true,
    tickCount: Math.max(2, Math.round(length / (orient === "left" ? 50 : 80))),
    labelOverlap: true,
    labelSeparation: 6,
    // On a log scale, Vega leaves the labels of minor ticks empty.
    encode: {
      labels: { update: { text: { signal: isLog ? `datum.label ? ${text} : ''` : text } } },
    },
  };
}

function createXAxis(model, data, { width }) {
  const axis = {
    scale: "x",
    orient: "bottom",
    title: model.x.axisLabel,
    labelOverlap: true,
    labelSeparation: 4,
  };
  if (data.xScale === "category") {
    const isCrowded = estimateWidth(data.categoryLabels) > width / data.categoryLabels.length - 4;
    const rotation = isCrowded
      ? { labelAngle: -90, labelAlign: "right", labelBaseline: "middle", labelSeparation: 0 }
      : {};
    return {
      ...axis,
      ...rotation,
      domain: model.type === "line",
      encode: createLabelEncoding("categoryLabel"),
    };
  }
  const ticks =
    data.xLevels.length <= 10 ? { values: data.xLevels } : { tickCount: Math.round(width / 80) };
  return {
    ...axis,
    ...ticks,
    grid: true,
    format: data.xLevels.at(-1) < 1e6 ? ",.4~g" : ".3~g",
    labelOverlap: "greedy",
  };
}

function createPanel(model, data, layout) {
  const { width, height, rowLabels, labelLimit } = layout;
  const valueScale = {
    name: "value",
    type: model.scale,
    domain: { signal: "[parent.min, parent.max]" },
    range: model.type === "line" ? [height, 0] : [0, width],
    zero: false,
  };
  const createIndexScale = (name, type, labels, length) => ({
    name,
    type,
    domain: [...labels.keys()],
    range: [0, length],
  });
  const rowScale = createIndexScale("y", "band", rowLabels, height);
  const rowAxis = {
    scale: "y",
    orient: "left",
    labelLimit,
    encode: createLabelEncoding(layout.hasSeriesRows ? "seriesLabel" : "categoryLabel"),
  };
  if (model.type === "lollipop") {
    return {
      scales: [valueScale, rowScale],
      axes: [
        { ...rowAxis, grid: !layout.hasSeriesRows, tickBand: "extent" },
        createValueAxis(model, "bottom", width),
      ],
      marks: createLollipopMarks(data, layout),
    };
  }
  const xAxis = createXAxis(model, data, layout);
  if (model.type === "heat_map") {
    return {
      scales: [createIndexScale("x", "band", data.categoryLabels, width), rowScale],
      axes: [rowAxis, xAxis],
      marks: createHeatMapMarks(
        data,
        layout,
        model.measure.isProportion ? ".1%" : width / data.xLevels.length > 70 ? ".3~g" : ".2~g",
      ),
    };
  }
  const xScale =
    data.xScale === "category"
      ? { ...createIndexScale("x", "point", data.categoryLabels, width), padding: 0.5 }
      : {
          name: "x",
          type: data.xScale,
          domain: [data.xLevels[0], data.xLevels.at(-1)],
          range: [0, width],
          zero: false,
          padding: 12,
        };
  return {
    scales: [valueScale, xScale],
    axes: [xAxis, createValueAxis(model, "left", height)],
    marks: createLineMarks(data, layout),
  };
}

export function buildVegaSpec(model, data, availableWidth) {
  const layout = computeLayout(model, data, availableWidth);
  const styleIndices = assignStyleIndices(model, data);
  const { scales, legends } =
    model.type === "heat_map"
      ? createColourBar(model, data)
      : createSymbolLegends(model, data, layout);
  const panel = {
    type: "group",
    from: { facet: { name: "panel", data: "points", groupby: ["panel", "min", "max"] } },
    data: createPanelData(),
    signals: ["width", "height"].map((name) => ({ name, value: layout[name] })), // for grid lines
    title: {
      text: { signal: "scale('panelTitle', parent.panel)" },
      limit: layout.width + COLUMN_GAP,
    },
    encode: { enter: { width: { value: layout.width }, height: { value: layout.height } } },
    ...createPanel(model, data, layout),
  };
  return {
    config: CONFIG,
    padding: 4,
    data: [{ name: "points", values: data.points }],
    layout: {
      columns: layout.columns,
      padding: { row: 14, column: COLUMN_GAP },
      bounds: "full",
      align: "all",
    },
    scales: [
      createLookupScale(
        "colour",
        styleIndices.map((index) => `var(--series-${index % COLOUR_COUNT})`),
      ),
      createLookupScale(
        "shape",
        styleIndices.map((index) => SHAPES[index % SHAPES.length]),
      ),
      createLookupScale("seriesLabel", data.seriesLabels),
      createLookupScale("categoryLabel", data.categoryLabels),
      createLookupScale("panelTitle", data.panelTitles),
      ...scales,
    ],
    legends,
    marks: [panel],
  };
}
