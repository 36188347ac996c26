const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit < units.length - 1; unit++) value /= step;
  return digits.format(value) + units[unit];
}

export const formatInteger = value => Number(value).toLocaleString("en");
export const count = value => scaled(Math.round(value * 10) / 10, 1000, ["", "k", "M", "G"]);
export const bytes = value => scaled(Number(value), 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
export const nanoseconds = value => scaled(value, 1000, [" ns", " µs", " ms", " s"]);
export const percent = value => digits.format(value) + "%";

export function formatDuration(seconds) {
  for (const [length, unit] of [[86400, "d"], [3600, "h"], [60, "min"]]) {
    if (seconds >= 2 * length) return `${Math.floor(seconds / length)} ${unit}`;
  }
  return `${Math.max(Math.floor(seconds), 0)} s`;
}

// Every text reaches the page through here, and so is never parsed as HTML.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}
