// The series, their URLs, and the hierarchy of totals and parts.
// A `date` is an ISO date, or an ISO instant in UTC for periods shorter than a day.

import { data, fetchDetails } from "wardcast/source";

export const HOUR_MS = 3600000, DAY_MS = 24 * HOUR_MS;
const KEY_NAMES = ["job", "metric", "location"];
const TIME_COLUMNS = { as_of: "as_of_time", last_observed: "last_observed_time", first_likely_date: "first_likely_time", likely_by_date: "likely_by_time" };
const MAX_SERIES_PER_REQUEST = 200;

export const zipObject = (names, values) => Object.fromEntries(names.map((name, i) => [name, values[i] ?? null]));
export const toHash = (keys) => `#${new URLSearchParams(["view", ...KEY_NAMES].filter((key) => keys[key] != null).map((key) => [key, keys[key]]))}`;
export const parseHash = (hash) => Object.fromEntries(["view", ...KEY_NAMES].map((key) => [key, new URLSearchParams(hash.slice(1)).get(key)]));
export const getGroupKey = (series) => JSON.stringify([series.job, series.metric]);
const getSeriesKey = (series) => JSON.stringify(KEY_NAMES.map((key) => series[key]));
export const toInstant = (time) => new Date(time).toISOString();
export const isSubdaily = ({ frequency }) => frequency.includes("hour");
// The steps in one period. A step of a subdaily series is an hour.
export const getPeriodSteps = ({ frequency }) => parseInt(frequency) || 1;

export const allSeries = data.rows.map((row, index) => {
  const series = { ...zipObject(data.columns, row), index, parts: [] };
  for (const [name, column] of Object.entries(TIME_COLUMNS)) if (series[column]) series[name] = toInstant(series[column]);
  return series;
});
const seriesByKey = new Map(allSeries.map((series) => [getSeriesKey(series), series]));
export const findSeries = (keys) => seriesByKey.get(getSeriesKey(keys));

for (const series of allSeries) {
  series.total = series.parent === null ? undefined : findSeries({ ...series, location: series.parent });
  series.total?.parts.push(series);
}

export const listSubtree = (series) => [series, ...series.parts.flatMap(listSubtree)];
export const listAncestors = (series) => (series.total ? [...listAncestors(series.total), series.total] : []);

// A location is listed under one total, but may be a member of others, and a member may have no forecast.
for (const [job, metric, location, members] of data.totals) {
  const total = findSeries({ job, metric, location });
  if (!total) continue;
  const listed = new Set(listSubtree(total).map((part) => part.location));
  total.members = members.map((member) => findSeries({ job, metric, location: member })).filter(Boolean);
  total.hasUnlisted = !members.every((member) => listed.has(member));
}

// The series of each job and metric, in depth-first order. Roots that have parts come first.
const roots = allSeries.filter(({ total }) => !total).sort((a, b) => Math.sign(b.parts.length) - Math.sign(a.parts.length));
export const groups = Map.groupBy(roots.flatMap(listSubtree), getGroupKey);

// Merge its details into each series of `seriesList` that lacks them.
export async function loadDetails(seriesList) {
  const missing = [...new Set(seriesList)].filter((series) => series && !series.forecast);
  for (let start = 0; start < missing.length; start += MAX_SERIES_PER_REQUEST) {
    const batch = missing.slice(start, start + MAX_SERIES_PER_REQUEST);
    (await fetchDetails(batch.map(({ index }) => index))).forEach((objects, i) => Object.assign(batch[i], ...objects));
  }
}

export function fromEpochSeconds(series, seconds) {
  return toInstant(1000 * seconds).slice(0, isSubdaily(series) ? undefined : 10);
}

// Dates are encoded as steps since the series' `start`.
export function toDate(series, step) {
  const date = new Date(1000 * series.start), { frequency } = series;
  if (frequency === "month") date.setUTCMonth(date.getUTCMonth() + step);
  else date.setTime(date.getTime() + step * ({ day: DAY_MS, week: 7 * DAY_MS }[frequency] ?? HOUR_MS));
  return fromEpochSeconds(series, date / 1000);
}

// Convert arrays of [step, ...values] to objects with `step`, `date` and the keys in `names`.
export function decodeRows(series, names, rows) {
  return rows.map((row) => ({ ...zipObject(["step", ...names], row), date: toDate(series, row[0]) }));
}

export function decodeForecast(series) {
  const names = ["lower95", "lower50", "median", "upper50", "upper95", "mean", "bedsNeeded", "capacity", "probability", "unadjusted"];
  return (series.rows ??= decodeRows(series, names, series.forecast));
}

// The published scenarios of `series`, after the app's `whatIf` if that affects it.
export function decodeScenarios(series) {
  const published = (series.scenarios ?? []).map(({ name, assumption, forecast }) => ({
    name,
    assumption,
    rows: decodeRows(series, ["median", "bedsNeeded", "capacity", "probability"], forecast),
    periods: (series.periods ?? []).filter(({ scenario }) => scenario === name),
    establishments: (series.establishments ?? []).filter(({ scenario }) => scenario === name),
  }));
  return series.whatIf ? [series.whatIf, ...published] : published;
}

// The forecast itself, in the form of a scenario.
export function decodeBaseline(series) {
  const selectOwn = (rows) => (rows ?? []).filter(({ scenario }) => scenario === null);
  return { rows: decodeForecast(series), periods: selectOwn(series.periods), establishments: selectOwn(series.establishments) };
}

// A forecast starts after the last observation, which may be several periods before the last refresh.
export function selectFutureRows(series, rows) {
  if (isSubdaily(series)) {
    const now = Date.parse(data.as_of_time ?? series.as_of);
    return rows.filter(({ date }) => Date.parse(date) + getPeriodSteps(series) * HOUR_MS > now);
  }
  const today = series.frequency === "month" ? data.as_of.slice(0, 7) : data.as_of;
  return rows.filter(({ date }) => date >= today);
}

export const listCurrentRows = (series) => (series.is_stale ? [] : selectFutureRows(series, decodeForecast(series)));

// Return the first row that maximizes `getValue`, or undefined if every value is null.
export function findMaxRow(rows, getValue) {
  const candidates = rows.filter((row) => getValue(row) !== null), max = Math.max(...candidates.map(getValue));
  return candidates.find((row) => getValue(row) === max);
}

export function computeShortfall({ bedsNeeded, capacity }) {
  return bedsNeeded === null || capacity === null ? null : Math.max(0, Math.ceil(bedsNeeded - capacity));
}

export const isAdjustedRow = ({ median, unadjusted }) => unadjusted != null && unadjusted !== median;
