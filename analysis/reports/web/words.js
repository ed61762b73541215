// Names and numbers as a reader wants them.

export const spoken = (name) => name.replaceAll("_", " ");
export const titled = (name) => spoken(name).replace(/^./, (letter) => letter.toUpperCase());
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

const threeDigits = (size) => +size.toPrecision(3);

function unsigned(size) {
  if (size >= 99.95) return size.toFixed(0).replace(/\B(?=(\d{3})+$)/g, ",");
  if (size < 1e-4)
    return size
      .toFixed(9)
      .replace(/0+$/, "")
      .replace(/([1-9]\d\d)\d+/, "$1");
  return String(threeDigits(size));
}

/** About three digits, and a dash where the value is missing. */
export function number(value) {
  if (value == null || Number.isNaN(value)) return "–";
  return Math.abs(value) < 1e-9 ? "0" : (value < 0 ? "−" : "") + unsigned(Math.abs(value));
}

/** A number in few letters, for an axis or a key. */
export function compact(value) {
  const size = Math.abs(value);
  if (size < 1e5) return number(value);
  const [unit, letter] = size >= 1e9 ? [1e9, "B"] : size >= 1e6 ? [1e6, "M"] : [1e3, "K"];
  return number(value / unit) + letter;
}

export const signed = (value) => (value >= 1e-9 ? "+" : "") + number(value);

/** A chance that never claims certainty. */
export function chance(share) {
  if (share == null) return number(share);
  return share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : `${Math.round(100 * share)}%`;
}

/** One value less another, or null if either is missing. */
export const minus = (value, base) => (value == null || base == null ? null : value - base);
