// Numbers for people.

const significant = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const BYTES = /^(memory$|ephemeral-storage$|hugepages-)/;
const NAMES = new Map([["cpu", "CPU"], ["memory", "Memory"], ["pods", "Pods"]]);

export const count = (value) => Math.round(value).toLocaleString("en");
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const number = (value) => (value >= 100 ? count(value) : significant.format(value));
export const rate = (value) => (value >= 10 ? count(value) : `${+value.toFixed(1)}`);
export const percent = (share) => `${rate(100 * share)}%`;
export const resourceName = (resource) => NAMES.get(resource) ?? resource;

export function duration(seconds) {
  if (seconds === null) return "–";
  if (seconds < 1) return `${rate(1000 * seconds)} ms`;
  return seconds < 120 ? `${rate(seconds)} s` : `${rate(seconds / 60)} min`;
}

/** `value` is in millicores for CPU, and in whole units for the rest. */
export function amount(resource, value) {
  if (resource === "cpu") return number(value / 1000);
  if (!BYTES.test(resource) || value < 1024) return count(value);
  const power = Math.min(Math.floor(Math.log2(value) / 10), 6);
  return `${number(value / 1024 ** power)}${"KMGTPE"[power - 1]}i`;
}

export const usage = (resource, [requested, allocatable]) =>
  `${amount(resource, requested)} of ${amount(resource, allocatable)}`;

/** A node may hold pods that ask for what it no longer offers. */
export const shareOf = ([requested, allocatable]) => (allocatable ? requested / allocatable : 1);
