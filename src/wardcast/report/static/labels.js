// Format numbers, dates and names. Precisions and thresholds come from `FORMATS` in labels.py.

import { DAY_MS, HOUR_MS, groups } from "wardcast/data";
import { data } from "wardcast/source";

const { formats } = data, labels = new Map(data.labels), formatters = new Map();
// Python rounds half to even, and the lists that it renders must agree with the tables.
const ROUNDING = { roundingMode: "halfEven" };
const CLOCK = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };

// Creating an Intl formatter costs about a hundred times as much as using one.
function applyFormat(type, locale, options, value) {
  const key = JSON.stringify([locale, options]);
  if (!formatters.has(key)) formatters.set(key, new Intl[type](locale, options));
  return formatters.get(key).format(value);
}

export const formatDecimal = (value, maximumFractionDigits) => applyFormat("NumberFormat", "en", { ...ROUNDING, maximumFractionDigits }, value);

export function formatAmount(value, digits = formats.significant_digits) {
  if (Math.abs(value) >= 10 ** (digits - 1)) return formatDecimal(value, 0);
  return applyFormat("NumberFormat", "en", { ...ROUNDING, maximumSignificantDigits: digits }, value);
}

// A forecast of a count has no decimals from 10 upward.
export function formatEstimate(series, value) {
  return formatAmount(value, Number.isInteger(series.last_value) ? 2 : formats.significant_digits);
}


// A value that rounds to zero has no sign.
export function formatSigned(value, format = formatAmount) {
  const text = format(Math.abs(value));
  return /[1-9]/.test(text) ? `${value < 0 ? "−" : "+"}${text}` : text;
}

export const appendUnit = (series, text) => (series.unit ? `${text} ${series.unit}` : text);
export const formatCount = (count, noun) => `${formatDecimal(count, 3)} ${noun}${count === 1 ? "" : "s"}`;
export const formatPercent = (fraction) => `${formatDecimal(100 * fraction, 0)}%`;
export const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);

export function formatProbability(probability) {
  const [min, max] = formats.probability_limits;
  return probability > max ? `>${formatPercent(max)}` : probability < min ? `<${formatPercent(min)}` : formatPercent(probability);
}

// Return the naive local time of `instant` as "2024-10-27 01:00".
export function toLocalTime(instant, timeZone) {
  return applyFormat("DateTimeFormat", "sv", { timeZone, year: "numeric", month: "2-digit", day: "2-digit", ...CLOCK }, new Date(instant));
}

// The zone is named only if the clocks show this time twice.
export function formatClockTime(instant, timeZone) {
  const time = new Date(instant).getTime(), local = toLocalTime(time, timeZone);
  const isRepeated = [time - HOUR_MS, time + HOUR_MS].some((other) => toLocalTime(other, timeZone) === local);
  return applyFormat("DateTimeFormat", "en-GB", { timeZone, ...CLOCK, timeZoneName: isRepeated ? "short" : undefined }, time).replace(" ", "\u00a0");
}

// The year is included only where it would be ambiguous. A line can break only before the year.
export function formatDate(date, { frequency = "day", time_zone: timeZone } = {}) {
  if (date.length > 10) return `${formatDate(toLocalTime(date, timeZone).slice(0, 10))} ${formatClockTime(date, timeZone)}`;
  const isDistant = Math.abs(Date.parse(date) - Date.parse(data.as_of)) > formats.max_days_without_year * DAY_MS;
  const year = frequency === "month" || isDistant ? "numeric" : undefined;
  const parts = { month: {}, week: { day: "numeric" } }[frequency] ?? { weekday: "short", day: "numeric" };
  const text = applyFormat("DateTimeFormat", "en-GB", { ...parts, month: "short", year, timeZone: "UTC" }, new Date(date));
  return (frequency === "week" ? "week to " : "") + text.replace(",", "").replace(/ (?!\d{4})/g, "\u00a0");
}

// `formatDate`, for use inside a sentence.
export const formatPeriod = (date, series) => (series.frequency === "week" ? "the " : "") + formatDate(date, series);

export function formatDateRange(first, last, series = {}) {
  if (series.frequency === "week" && first !== last) return `weeks ending ${formatDateRange(first, last)}`;
  return [...new Set([first, last])].map((date) => formatDate(date, series)).join(" to ");
}

export const formatName = (name) => labels.get(name) ?? name;
export const formatTitle = (series) => `${series.location_name}: ${formatName(series.metric)}`;

// The job is included only if another job forecasts the same metric.
export function formatGroupName({ job, metric }) {
  const isShared = [...groups.values()].some(([other]) => other.metric === metric && other.job !== job);
  return formatName(metric) + (isShared ? ` (${formatName(job)})` : "");
}

// Strip the parent's prefix: under "Central", "Central / ICU" is "ICU".
export function formatShortName({ location_name: name, total }) {
  const prefix = `${total?.location_name} / `;
  return total && name.startsWith(prefix) ? name.slice(prefix.length) : name;
}

// Return the words of `text` for searching, without case, accents or punctuation.
export function toSearchTokens(text) {
  return text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
}
