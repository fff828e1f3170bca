// The tooltip of a chart's marks, for the pointer, touch and the keyboard.
//
// A mark group is one series in one panel:
//   element       an SVG element in whose coordinates `x` and `y` are
//   x, y          arrays with the position of each mark
//   getFields(i)  the texts of mark i: heading, settings, estimate, mcse and so on
//   valueLabels   the names of the fields `value0`, `value1` and so on, for marks that are not results
import { createBadge, createElement } from "../dom.js";
import { formatCount, formatNumber } from "../numbers.js";

const MAX_POINTER_DISTANCE = 48; // pixels
const MARGIN = 8;
const GAP = 14; // between the mark and the tooltip
// The offsets of the group index and of the mark index.
const KEY_OFFSETS = new Map([
  ["ArrowLeft", [0, -1]],
  ["ArrowRight", [0, 1]],
  ["ArrowUp", [-1, 0]],
  ["ArrowDown", [1, 0]],
]);

const tooltip = createElement("div", { id: "tooltip", role: "tooltip", hidden: true });
const highlight = createElement("div", { id: "mark-highlight", hidden: true });
const liveRegion = createElement("div", { className: "visually-hidden", ariaLive: "polite" });
document.body.append(highlight, tooltip, liveRegion);

export function hideTooltip() {
  tooltip.hidden = true;
  highlight.hidden = true;
}
addEventListener("pointerdown", hideTooltip, { capture: true });
addEventListener("resize", hideTooltip);
addEventListener("keydown", ({ key }) => key === "Escape" && hideTooltip());

function createContent(fields, valueLabels = []) {
  const format = (name) => formatNumber(fields[name] ?? "");
  const entries = [
    ...valueLabels.map((label, i) => [label, format(`value${i}`)]),
    ["Estimate", format("estimate")],
    ["MCSE", format("mcse")],
    ["Interval", fields.low && fields.high && `${format("low")} to ${format("high")}`],
    ["Theory", format("theory")],
    ["Target", format("target")],
    ["Replications", fields.replications && formatCount(Number(fields.replications))],
    ["Check", fields.verdict && createBadge(fields.verdict)],
  ];
  const items = entries
    .filter(([, value]) => value)
    .flatMap(([name, value]) => [createElement("dt", {}, name), createElement("dd", {}, value)]);
  return [
    createElement("strong", {}, fields.heading ?? ""),
    createElement("p", {}, fields.settings),
    createElement("dl", {}, ...items),
  ];
}

function locateMark(group, index, matrix = group.element.getScreenCTM()) {
  return { x: matrix.a * group.x[index] + matrix.e, y: matrix.d * group.y[index] + matrix.f };
}

function moveElement(element, x, y) {
  element.style.translate = `${Math.round(x + scrollX)}px ${Math.round(y + scrollY)}px`;
  element.hidden = false;
}

/** Show the tooltip beside a mark, or else above or below it, within the viewport. */
function showTooltip(group, index) {
  tooltip.replaceChildren(...createContent(group.getFields(index), group.valueLabels));
  const { x, y } = locateMark(group, index);
  moveElement(highlight, x, y);
  moveElement(tooltip, 0, 0);
  const { offsetWidth: width, offsetHeight: height } = tooltip;
  const maxLeft = document.documentElement.clientWidth - width - MARGIN;
  const clamp = (value, max) => Math.max(MARGIN, Math.min(value, max));
  const sideLeft = [x + GAP, x - GAP - width].find((left) => left === clamp(left, maxLeft));
  if (sideLeft) {
    moveElement(tooltip, sideLeft, clamp(y - height / 2, innerHeight - height - MARGIN));
  } else {
    const top = y - GAP - height > MARGIN ? y - GAP - height : y + GAP;
    moveElement(tooltip, clamp(x - width / 2, maxLeft), top);
  }
}

function findNearestMark(groups, { clientX, clientY }) {
  let nearest = null;
  let minDistance = MAX_POINTER_DISTANCE;
  groups.forEach((group, groupIndex) => {
    const matrix = group.element.getScreenCTM();
    for (const markIndex of group.x.keys()) {
      const { x, y } = locateMark(group, markIndex, matrix);
      const distance = Math.hypot(x - clientX, y - clientY);
      if (distance <= minDistance) [nearest, minDistance] = [[groupIndex, markIndex], distance];
    }
  });
  return nearest;
}

/** Scroll the page and `container` so that a mark is visible. */
function scrollToMark(container, group, index) {
  const { x, y } = locateMark(group, index);
  const { left, right } = container.getBoundingClientRect();
  if (x < left || x > right) container.scrollLeft += x - (left + right) / 2;
  if (y < 60 || y > innerHeight - 20) scrollBy(0, y - innerHeight / 2);
}

/** Give tooltips to the marks in `container`. `getGroups` returns a promise of those visible. */
export function attachTooltips(container, getGroups) {
  let position = [0, 0];
  let isPointerInside = false;

  async function showMarkAtPointer(event) {
    isPointerInside = true;
    const groups = await getGroups();
    const isOverChart = isPointerInside && !event.target.closest("[role=button]");
    const nearest = isOverChart && findNearestMark(groups, event);
    if (!nearest) return hideTooltip();
    position = nearest;
    showTooltip(groups[position[0]], position[1]);
  }

  async function moveToMark([groupOffset, markOffset]) {
    const groups = await getGroups();
    if (!groups.length) return;
    const wrap = (index, length) => (index + length) % length;
    const groupIndex = wrap(position[0] + groupOffset, groups.length);
    const group = groups[groupIndex];
    const markIndex = wrap(Math.min(position[1], group.x.length - 1) + markOffset, group.x.length);
    position = [groupIndex, markIndex];
    scrollToMark(container, group, markIndex);
    showTooltip(group, markIndex);
    liveRegion.replaceChildren(...tooltip.cloneNode(true).children);
  }

  Object.assign(container, { role: "application", ariaRoleDescription: "chart", tabIndex: 0 });
  container.dataset.hint = "← → along a series, ↑ ↓ between series";
  container.onpointermove = showMarkAtPointer;
  container.onpointerdown = showMarkAtPointer;
  container.onpointerleave = ({ pointerType }) => {
    if (pointerType === "touch") return; // the tooltip stays after a tap
    isPointerInside = false;
    hideTooltip();
  };
  container.onpointercancel = hideTooltip;
  container.onfocus = () => container.matches(":focus-visible") && moveToMark([0, 0]);
  container.onblur = () => container.matches(":hover") || hideTooltip();
  container.onkeydown = (event) => {
    if (event.target !== container || !KEY_OFFSETS.has(event.key) || event.altKey) return;
    event.preventDefault();
    moveToMark(KEY_OFFSETS.get(event.key));
  };
}
