// The `figure:` entry of the config that draws the same chart with Matplotlib.

const YAML_KEYWORD = /^(true|false|null|yes|no|on|off)$/i;
const MAX_NAME_LENGTH = 80;

/** Return `text` as a YAML string. A JSON string is one, and a plain word needs no quotes. */
function formatString(text) {
  return /^[A-Za-z_]\w*$/.test(text) && !YAML_KEYWORD.test(text) ? text : JSON.stringify(text);
}

const formatColumns = (columns) => `[${columns.map(({ name }) => formatString(name)).join(", ")}]`;

function formatCondition([column, code]) {
  const { text, isNumber } = column.levels[code];
  return `${formatString(column.name)}: ${isNumber ? text : formatString(text)}`;
}

/** Return a file stem for the chart, which differs from those of the kind's own figures. */
export function createFigureName({ measure, x, type, filters }) {
  const levelTexts = [...filters].flatMap(([{ name, levels }, code]) => [name, levels[code].text]);
  const name = [measure.text, type, ...(x ? [x.name] : []), ...levelTexts].join("_");
  return name.replace(/\W+/g, "_").slice(0, MAX_NAME_LENGTH);
}

export function formatConfigEntry(model, { xScale }) {
  const { measure, type, x, scale, filters } = model;
  const hasRedactedLevel = [...filters].some(([column, code]) => column.levels[code].isRedacted);
  const comment = hasRedactedLevel ? " # replace the file name by its path" : "";
  const entries = [
    ["name", formatString(createFigureName(model))],
    ["type", type],
    ["measure", formatString(measure.text)],
    ["x", x && formatString(x.name)],
    ["series", formatColumns(model.seriesColumns)],
    ["facets", model.panelColumns.length && formatColumns(model.panelColumns)],
    ["where", filters.size && `{${[...filters].map(formatCondition).join(", ")}}${comment}`],
    ["scale", scale],
    ["x_scale", xScale === "log" ? "log" : xScale === "linear" && "linear"],
  ];
  const lines = entries.filter(([, value]) => value).map(([key, value]) => `    ${key}: ${value}`);
  return ["- figure:", ...lines, ""].join("\n");
}
