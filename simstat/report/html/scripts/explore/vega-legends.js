// The legends of a Vega chart, and the scales that map indices to their labels.
import { ARROWS } from "./vega-marks.js";

const CHARACTER_WIDTH = 6.2; // an estimate, in pixels

export const estimateWidth = (texts) =>
  CHARACTER_WIDTH * Math.max(0, ...texts.map((text) => text.length));
export const createLookupScale = (name, range) => ({
  name,
  type: "ordinal",
  domain: [...range.keys()],
  range,
});
export const createLabelEncoding = (scale) => ({
  labels: { update: { text: { scale, field: "value" } } },
});

/** Return the colour scale and legend of a heat map. It diverges from a common target. */
export function createColourBar(model, { points }) {
  const [{ min, max, target }] = points;
  const isDiverging = model.scale === "linear" && points.every((point) => point.target === target);
  const radius = Math.max(max - target, target - min);
  const colours = isDiverging
    ? { domain: [target - radius, target + radius], range: { scheme: "redblue" }, reverse: true }
    : { domain: [min, max], range: { scheme: "viridis" } };
  const format = model.measure.isProportion ? ".3~%" : ".3~g";
  return {
    scales: [{ name: "fill", type: model.scale, zero: false, ...colours }],
    legends: [
      {
        fill: "fill",
        type: "gradient",
        title: model.measure.heading,
        format,
        gradientLength: 240,
        gradientThickness: 10,
        tickCount: 4,
      },
    ],
  };
}

/** Return the legends of the series and of the other symbols that the chart has. */
export function createSymbolLegends(model, data, layout) {
  const isLollipop = model.type === "lollipop";
  const theoryShape = isLollipop
    ? "M0,-1.6V1.6"
    : data.xScale === "category"
      ? "M-2,0H2"
      : "M-2.2,0h1.7m1,0h1.7";
  const symbols = [
    ["exact theory", theoryShape, "var(--ink)", (point) => Number.isFinite(point.theory)],
    [
      "target",
      "M-2,0h.5m1.2,0h.5m1.2,0h.5",
      "var(--muted)",
      (point) => Number.isFinite(point.target),
    ],
    [
      "off its target",
      "M0,-1V1M-.9,-.5L.9,.5M-.9,.5L.9,-.5",
      "var(--muted)",
      (point) => point.departs,
    ],
    ["unstable", "circle", "var(--muted)", (point) => point.isUnstable],
    [
      "disagrees with theory",
      "M-1.6,0a1.6,1.6 0 1 0 3.2,0a1.6,1.6 0 1 0 -3.2,0",
      "var(--alarm)",
      (point) => point.disagrees,
    ],
    ["off the scale", ARROWS.up, "var(--muted)", (point) => point.overflow],
  ].filter(([, , , isUsed]) => data.points.some(isUsed));
  const createLegend = (labelScale, labels, properties) => ({
    columns: Math.max(1, Math.floor((layout.availableWidth - 60) / (estimateWidth(labels) + 34))),
    symbolSize: 56,
    labelOffset: 6,
    encode: createLabelEncoding(labelScale),
    ...properties,
  });
  const labels = symbols.map(([label]) => label);
  const legends = [];
  if (model.seriesColumns.length && !layout.hasSeriesRows) {
    legends.push(
      createLegend("seriesLabel", data.seriesLabels, {
        fill: "colour",
        shape: "shape",
        symbolStrokeWidth: 0,
      }),
    );
  }
  if (symbols.length) {
    legends.push(
      createLegend("symbolLabel", labels, {
        stroke: "symbolColour",
        shape: "symbolShape",
        symbolStrokeWidth: 1.1,
      }),
    );
  }
  const scales = ["symbolLabel", "symbolShape", "symbolColour"].map((name, i) =>
    createLookupScale(
      name,
      symbols.map((symbol) => symbol[i]),
    ),
  );
  return { scales, legends };
}
