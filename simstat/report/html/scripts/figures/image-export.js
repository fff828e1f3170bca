// A chart as a standalone file. It has no style sheet, so it gets the light theme's colours.
import { createElement } from "../dom.js";

const PNG_SCALE = 3;

/** Return `svg` as a file, with all its series. `unit` is that of its viewBox. */
export function exportSvg(svg, unit) {
  const copy = svg.cloneNode(true);
  const { width, height } = svg.viewBox.baseVal;
  for (const { name } of [...copy.attributes]) if (name !== "viewBox") copy.removeAttribute(name);
  copy.setAttribute("width", `${width}${unit}`);
  copy.setAttribute("height", `${height}${unit}`);
  copy.setAttribute("style", "font-family: Arial, Helvetica, sans-serif; stroke-linejoin: round");
  for (const button of copy.querySelectorAll(".legend-button")) button.remove();
  for (const group of copy.querySelectorAll("[data-series]")) group.removeAttribute("style");
  const rootStyle = getComputedStyle(document.documentElement);
  const getLightColour = (_, name) => rootStyle.getPropertyValue(name).match(/#\w+/)[0];
  for (const element of copy.querySelectorAll("*")) {
    for (const name of ["style", "fill", "stroke"]) {
      const attribute = element.getAttributeNode(name);
      if (attribute) attribute.value = attribute.value.replace(/var\((.*?)\)/g, getLightColour);
    }
  }
  return new Blob([new XMLSerializer().serializeToString(copy)], { type: "image/svg+xml" });
}

export async function exportPng(svg) {
  const image = createElement("img", { src: URL.createObjectURL(exportSvg(svg, "px")) });
  await image.decode();
  const [width, height] = [PNG_SCALE * image.width, PNG_SCALE * image.height];
  const canvas = createElement("canvas", { width, height });
  const context = canvas.getContext("2d");
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.drawImage(image, 0, 0, width, height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
