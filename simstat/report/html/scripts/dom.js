// Constructors of elements. Strings become text nodes, so users' text is never parsed as HTML.

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function createButton(textContent, onclick, properties) {
  const defaults = { type: "button", className: "button" };
  return createElement("button", { ...defaults, textContent, onclick, ...properties });
}

/** Return a `<label>` around a `<select>` of `options`, which are [value, text] pairs. */
export function createMenu(caption, options, value, onChange) {
  const optionElements = options.map(([optionValue, text]) => new Option(text, optionValue));
  const select = createElement("select", { ariaLabel: caption }, ...optionElements);
  select.value = value;
  select.onchange = () => onChange(select.value);
  return createElement("label", { className: "field" }, createElement("span", {}, caption), select);
}

export function createBadge(verdict) {
  return createElement("span", { className: `badge ${verdict}` }, verdict);
}

export function downloadBlob(blob, fileName) {
  createElement("a", { href: URL.createObjectURL(blob), download: fileName }).click();
}

/** Call `callback` when `details` first opens, and return a promise of its result. */
export function runOnFirstOpen(details, callback) {
  const opened = new Promise((resolve) => {
    details.addEventListener("toggle", () => details.open && resolve());
  });
  return opened.then(callback);
}
