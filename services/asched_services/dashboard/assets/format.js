// Numbers for people. Amounts of resources come in words from the dashboard's process, as `asched get` writes them.

const NAMES = new Map([["cpu", "CPU"], ["memory", "Memory"], ["pods", "Pods"]]);

export const byName = new Intl.Collator("en", { numeric: true }).compare;
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
export const count = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const rate = (value) => (value >= 10 ? count(value) : `${+value.toFixed(1)}`);
export const resourceName = (resource) => NAMES.get(resource) ?? resource;
export const timeOfDay = (seconds) => new Date(1000 * seconds).toLocaleTimeString("en-GB");

/** Only nothing is 0%, and only all is 100%. */
export function percent(share) {
  const value = 100 * share;
  if (value > 0 && value < 0.1) return "<0.1%";
  if (value > 99.9 && value < 100) return ">99.9%";
  if (value > 100 && value < 100.1) return ">100%";
  return `${Math.abs(value - 100) < 1 ? +value.toFixed(1) : rate(value)}%`;
}

export function duration(seconds) {
  if (seconds < 1) return `${rate(1000 * seconds)} ms`;
  if (seconds >= 7200) return `${rate(seconds / 3600)} h`;
  return seconds < 120 ? `${rate(seconds)} s` : `${rate(seconds / 60)} min`;
}

/** A dash stands for what was not measured. */
export const orDash = (format, value) => (value === null || value === undefined ? "–" : format(value));

/** A node may hold pods that ask for what it no longer offers. */
export const shareOf = ([requested, allocatable]) => (allocatable ? requested / allocatable : 1);
