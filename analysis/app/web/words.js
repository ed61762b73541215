// Names and numbers as a reader wants them.

const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const COMPACT = new Intl.NumberFormat("en-US", {
  notation: "compact",
  maximumSignificantDigits: 3,
});

export const spoken = (name) => name.replaceAll("_", " ");
export const titled = (name) => spoken(name).replace(/^./, (letter) => letter.toUpperCase());
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** About three digits, and a dash where the value is missing. */
export function number(value) {
  if (value == null || Number.isNaN(value)) return "–";
  const size = Math.abs(value);
  if (size < 1e-9) return "0";
  if (size < 1e-4) return value.toExponential(0).replaceAll("-", "−");
  return (size >= 1e5 ? COMPACT : size >= 100 ? WHOLE : THREE_DIGITS)
    .format(value)
    .replace("-", "−");
}

export const signed = (value) => (value >= 1e-9 ? "+" : "") + number(value);

/** One value less another, or null if either is missing. */
export const minus = (value, base) => (value == null || base == null ? null : value - base);
