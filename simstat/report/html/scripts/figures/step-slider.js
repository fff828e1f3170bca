// The slider that steps a figure through the levels of a setting.
import { createElement } from "../dom.js";

const OVERVIEW = "Overview";

/** Return a slider over the overview and `labels`. It calls `onStep` with its position. */
export function createStepSlider(title, labels, initialPosition, onStep) {
  const texts = [OVERVIEW, ...labels];
  const input = createElement("input", { type: "range", min: 0, max: labels.length });
  const output = createElement("output", { ariaLive: "off" });
  function showPosition() {
    output.value = texts[input.value];
    input.ariaValueText = output.value;
  }
  input.value = initialPosition;
  input.oninput = () => {
    showPosition();
    onStep(input.valueAsNumber);
  };
  showPosition();
  const label = createElement("label", {}, createElement("span", {}, title), input);
  // A constant width keeps the slider from moving under the pointer.
  const style = `--characters: ${Math.max(...texts.map((text) => text.length))}`;
  return createElement("div", { className: "step-slider", style }, label, output);
}
