// The Vega marks of one panel, for each chart type. They read the data set `panel`.

export const POINT_MARK = "estimates";
const SERIES_COLOUR = { scale: "colour", field: "series" };
const toSignal = (signal) => ({ signal });
const toValue = (value) => ({ value });

/** Return a mark for each point of `data`. Constants in `encoding` need no `value` wrapper. */
function createMark(type, data, encoding, properties) {
  const wrap = ([name, value]) => [name, typeof value === "object" ? value : toValue(value)];
  const enter = Object.fromEntries(Object.entries(encoding).map(wrap));
  return { type, from: { data }, encode: { enter }, interactive: false, ...properties };
}

/** Return the subsets of a panel's points that the marks read. */
export function createPanelData() {
  const filters = {
    withInterval: "isValid(datum.low) && isValid(datum.high) && !datum.overflow",
    withTheory: "isValid(datum.theory)",
    withTarget: "isValid(datum.target)",
    constant: "!isValid(datum.x)",
    constantTheory: "!isValid(datum.x) && isValid(datum.theory)",
    disagreeing: "datum.disagrees",
    departing: "datum.departs",
  };
  const subsets = Object.entries(filters).map(([name, expr]) => ({
    name,
    source: "panel",
    transform: [{ type: "filter", expr }],
  }));
  const distinctTargets = { type: "aggregate", groupby: ["target"] };
  return [...subsets, { name: "targets", source: "withTarget", transform: [distinctTargets] }];
}

const getValuePosition = (field) => ({ scale: "value", field });

function createTargetRule(valueChannel, span) {
  return createMark("rule", "targets", {
    [valueChannel]: getValuePosition("target"),
    ...span,
    stroke: "var(--muted)",
    strokeDash: toValue([1.5, 2.5]),
  });
}

/** Return the markers of the estimates, their rings and their asterisks. */
function createPointMarks(position, [arrowBelow, arrowAbove], size) {
  const shape = `datum.overflow ? (datum.overflow > 0 ? '${arrowAbove}' : '${arrowBelow}') : scale('shape', datum.series)`;
  const markers = {
    ...position,
    shape: toSignal(shape),
    size,
    stroke: SERIES_COLOUR,
    strokeWidth: toSignal("datum.isUnstable ? 1.3 : 0"),
    fill: toSignal("datum.isUnstable ? 'var(--paper)' : scale('colour', datum.series)"),
  };
  return [
    createMark("symbol", "panel", markers, { name: POINT_MARK }),
    createMark("symbol", "disagreeing", { ...position, size: 200, stroke: "var(--alarm)" }),
    createMark("text", "departing", {
      ...position,
      text: "*",
      dx: 5,
      fontSize: 14,
      fill: SERIES_COLOUR,
    }),
  ];
}

export const ARROWS = {
  up: "M0,-1.6L1.3,0H.45V1.6H-.45V0H-1.3Z",
  down: "M0,1.6L1.3,0H.45V-1.6H-.45V0H-1.3Z",
  left: "M-1.6,0L0,1.3V.45H1.6V-.45H0V-1.3Z",
  right: "M1.6,0L0,1.3V.45H-1.6V-.45H0V-1.3Z",
};

export function createLineMarks({ xScale, xLevels, seriesLabels }, { width }) {
  const spacing = width / Math.max(xLevels.length, 1);
  const dodge = xScale === "category" ? Math.min(10, (0.6 * spacing) / seriesLabels.length) : 0;
  const offset = `${dodge} * (datum.series - ${(seriesLabels.length - 1) / 2})`;
  const x = toSignal(`isValid(datum.x) ? scale('x', datum.x) + ${offset} : ${0.97 * width}`);
  const fullWidth = { x: 0, x2: width };
  const createLine = (field, style) => ({
    x,
    y: getValuePosition(field),
    defined: toSignal(`isValid(datum.x) && isValid(datum.${field})`),
    stroke: SERIES_COLOUR,
    ...style,
  });
  const theoryStyle = {
    stroke: "var(--ink)",
    strokeWidth: 1,
    strokeDash: toValue([4, 3]),
    opacity: 0.7,
  };
  const hasTheoryLines = xScale !== "category";
  const lines = {
    type: "group",
    from: { facet: { name: "series", data: "panel", groupby: "series" } },
    marks: [
      createMark("line", "series", createLine("value", { strokeWidth: 1.5 })),
      ...(hasTheoryLines ? [createMark("line", "series", createLine("theory", theoryStyle))] : []),
    ],
  };
  const tickLength = hasTheoryLines ? 5 : 16; // a short tick shows an isolated theory value
  return [
    createTargetRule("y", fullWidth),
    createMark("rule", "constant", {
      ...fullWidth,
      y: getValuePosition("value"),
      stroke: SERIES_COLOUR,
      strokeWidth: 1.5,
    }),
    createMark("rule", "constantTheory", {
      ...fullWidth,
      y: getValuePosition("theory"),
      ...theoryStyle,
    }),
    lines,
    createMark("rect", "withTheory", {
      xc: x,
      width: tickLength,
      yc: getValuePosition("theory"),
      height: 1,
      fill: "var(--ink)",
    }),
    createMark("rule", "withInterval", {
      x,
      y: getValuePosition("low"),
      y2: getValuePosition("high"),
      stroke: SERIES_COLOUR,
      strokeWidth: 1.3,
      opacity: toSignal("datum.isUnstable ? 0.3 : 1"),
    }),
    ...createPointMarks(
      { x, y: getValuePosition("value") },
      [ARROWS.down, ARROWS.up],
      spacing < 14 ? 20 : 44,
    ),
  ];
}

export function createLollipopMarks({ seriesLabels }, { height, hasSeriesRows }) {
  const y = toSignal(
    hasSeriesRows
      ? "scale('y', datum.series) + bandwidth('y') / 2"
      : `scale('y', datum.x) + bandwidth('y') * (datum.series + 1) / ${seriesLabels.length + 1}`,
  );
  const createSegment = (start, end, style) => ({
    y,
    x: getValuePosition(start),
    x2: getValuePosition(end),
    stroke: SERIES_COLOUR,
    ...style,
  });
  return [
    createTargetRule("x", { y: 0, y2: height }),
    createMark("rule", "withTarget", createSegment("target", "value", { opacity: 0.55 })),
    createMark(
      "rule",
      "withInterval",
      createSegment("low", "high", { strokeWidth: 4, opacity: 0.4 }),
    ),
    ...createPointMarks({ y, x: getValuePosition("value") }, [ARROWS.left, ARROWS.right], 48),
    createMark("rect", "withTheory", {
      xc: getValuePosition("theory"),
      width: 1,
      yc: y,
      height: 12,
      fill: "var(--ink)",
    }),
  ];
}

export function createHeatMapMarks({ xLevels }, { width }, valueFormat) {
  const centre = {
    x: { scale: "x", field: "x", band: 0.5 },
    y: { scale: "y", field: "series", band: 0.5 },
  };
  const valueText =
    width / xLevels.length >= 46 ? `format(datum.estimate, '${valueFormat}')` : "''";
  return [
    createMark("rect", "panel", {
      x: { scale: "x", field: "x" },
      y: { scale: "y", field: "series" },
      width: { scale: "x", band: 1 },
      height: { scale: "y", band: 1 },
      fill: { scale: "fill", field: "value" },
      stroke: "var(--paper)",
    }),
    createMark(
      "text",
      "panel",
      {
        ...centre,
        text: toSignal(`${valueText} + (datum.isUnstable ? '?' : datum.departs ? '*' : '')`),
        align: "center",
        baseline: "middle",
        fontSize: 11,
        // Not theme colours, because the fill under the text is the same in both themes.
        fill: toSignal("luminance(scale('fill', datum.value)) > 0.25 ? '#111' : '#fff'"),
      },
      { name: POINT_MARK },
    ),
  ];
}
