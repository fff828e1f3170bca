// A figure's panels and legend entries as separate viewports of its SVG, which wrap on a phone.
import { createElement } from "../dom.js";

export const narrowScreen = matchMedia("screen and (max-width: 40rem)");

/** Return the figure's tiles. Each is a list of views: [SVG group id, x, y, width, height]. */
export function readTiles(svg) {
  const tiles = JSON.parse(svg.dataset.tiles);
  const isLegend = ([[part]]) => part === "part-legend";
  return { legend: tiles.filter(isLegend), panels: tiles.filter((views) => !isLegend(views)) };
}

export function createTiles(svg) {
  const zoom = svg.style.getPropertyValue("--zoom");
  function renderView([part, ...box]) {
    const { id } = svg.querySelector(`[id$="-${part}"]`);
    return `<svg viewBox="${box.join(" ")}" style="flex: ${box[2]}"><use href="#${id}"/></svg>`;
  }
  function createTile(views, className) {
    const style = `--width: ${zoom * views.reduce((sum, view) => sum + view[3], 0)}px`;
    const tile = createElement("div", { className, style });
    tile.innerHTML = views.map(renderView).join("");
    tile.dataset.part = views.at(-1)[0];
    return tile;
  }
  const { legend, panels } = readTiles(svg);
  const [xLabel, yLabel] = JSON.parse(svg.dataset.axes);
  return createElement(
    "div",
    { className: "tiles" },
    ...legend.map((views) => createTile(views, "")),
    createElement("p", {}, yLabel && `↑ ${yLabel}`),
    ...panels.map((views) => createTile(views, "panel")),
    createElement("p", {}, xLabel && `${xLabel} →`),
  );
}
