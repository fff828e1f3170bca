// Parsing and formatting of numbers, which the page shows with six significant digits.
const DIGITS = 6;

/** Return the number in `text`, as a CSV file or the page writes it, or else NaN. */
export function parseNumber(text) {
  if (!text.trim()) return Number.NaN;
  const value = Number(text);
  if (!Number.isNaN(value)) return value;
  return Number(text.replaceAll("−", "-").replace(/^(-?)(inf|∞)$/, "$1Infinity"));
}

/** Round the number in `text` for display. Other text is returned unchanged. */
export function formatNumber(text) {
  const value = parseNumber(text);
  if (!Number.isFinite(value)) return text;
  const rounded = Number(value.toPrecision(DIGITS));
  const isFixedNotation = value === 0 || (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e9);
  const fixed = Number.isInteger(value) ? value : rounded;
  return String(isFixedNotation ? fixed : rounded.toExponential()).replace(/^-/, "−");
}

/** Return whether `value` equals `displayed`, exactly or after rounding for display. */
export function equalsWhenRounded(value, displayed) {
  if (value === displayed) return true;
  const isClose = Math.abs(value - displayed) < 1e-4 * Math.abs(displayed); // avoids toPrecision
  return isClose && Number(value.toPrecision(DIGITS)) === displayed;
}

export function formatCount(count) {
  return count.toLocaleString("en");
}
