// The sentences on a series' forecast, in a bed manager's language.

import { LIKELY } from "wardcast/cells";
import { computeShortfall, decodeForecast, findMaxRow, fromEpochSeconds, isSubdaily, listCurrentRows } from "wardcast/data";
import { createBold, createWarning } from "wardcast/elements";
import {
  appendUnit, capitalizeText, formatAmount, formatCount, formatDate, formatDateRange, formatDecimal, formatEstimate, formatName,
  formatPercent, formatPeriod, formatProbability, formatSigned,
} from "wardcast/labels";
import { data } from "wardcast/source";

// In the order of `change.values` in series_forecast.sql, after the two means and their difference.
const CHANGE_COMPONENTS = ["new values", "corrections to earlier values", "changes to the plan", "changes to the method"];

export function describeForecast(series) {
  const end = decodeForecast(series).at(-1), formatValue = (value) => formatEstimate(series, value);
  const last = series.last_value === null ? "a value, since withdrawn," : appendUnit(series, formatAmount(series.last_value));
  return [
    `Last reported: ${last} for ${formatPeriod(series.last_observed, series)}. ${series.is_stale ? "The forecast made then was" : "Expect"} `,
    createBold(`about ${formatValue(end.median)}`),
    ` for ${formatPeriod(end.date, series)}, and very likely between ${formatValue(end.lower95)} and ${formatValue(end.upper95)}.`,
  ];
}

export function describeRisk(series) {
  const { status, first_likely_date: firstLikely, likely_by_date: likelyBy, probability_ever_full: probability } = series;
  if (series.is_stale || probability === null) return [];
  const headline = {
    "already full": "Already full.",
    likely: likelyBy && `Likely to be full on or before ${formatPeriod(likelyBy, series)}.`,
    possible: "It may fill up.",
    unlikely: "Unlikely to fill up.",
  }[status];
  const isFull = status === "already full", end = formatPeriod(decodeForecast(series).at(-1).date, series);
  return [
    probability > LIKELY || isFull ? createWarning(headline) : createBold(headline),
    isFull
      ? ` The chance that it is still or again full at some point up to ${end} is ${formatProbability(probability)}.`
      : ` The chance of being full at least once up to ${end} is ${formatProbability(probability)}.`,
    !isFull && firstLikely && firstLikely !== likelyBy && ` The first single period that is more likely full than not is ${formatPeriod(firstLikely, series)}.`,
    ` Full means ${formatPercent(series.full_at)} of capacity or more.`,
  ];
}

export function describeBedPlan(series) {
  const rows = listCurrentRows(series), peak = findMaxRow(rows, (row) => row.bedsNeeded);
  if (!peak) return [];
  const worst = findMaxRow(rows, computeShortfall), first = rows.find(computeShortfall), formatRowDate = (row) => formatPeriod(row.date, series);
  const [occupancy, confidence] = series.bed_target.map(formatPercent), target = `keep occupancy at or under ${occupancy} with a ${confidence} chance`;
  if (!first) return [createBold(`Up to ${formatCount(peak.bedsNeeded, "bed")}`), ` would ${target}.${worst ? " The capacity covers that." : ""}`];
  return [
    createBold(`Open up to ${formatCount(computeShortfall(worst), "more bed")}`),
    ` to ${target}. The gap starts on ${formatRowDate(first)}, and is widest ${first === worst ? "then" : `on ${formatRowDate(worst)}`}:`,
    ` ${formatAmount(worst.bedsNeeded)} needed against ${formatAmount(worst.capacity)}.`,
    ["unlikely", "possible"].includes(series.status) &&
      ` Both hold because they ask different things: it will probably stay under ${formatPercent(series.full_at)} of its beds, but it cannot count on staying under ${occupancy}.`,
  ];
}

export function describeCaveats(series) {
  const notes = [series.flag, series.is_stale ? null : series.note].flatMap((text) => text?.split("; ") ?? []);
  const last = formatPeriod(series.last_observed, series);
  const isOld = isSubdaily(series) ? Date.parse(series.as_of) < Date.parse(data.as_of_time) : series.as_of < data.as_of;
  return [
    series.is_stale && `This place has stopped reporting since ${last}, so its forecast says nothing about today.`,
    series.is_late && !series.is_stale && `This place is late: it has reported nothing since ${last}.`,
    !series.is_stale && isOld && `This forecast was made on ${formatDate(series.as_of, { time_zone: series.time_zone })}.`,
    ...[...new Set(notes)]
      .filter((note) => note && !/^(late|stale): /.test(note))
      .map((note) => `${capitalizeText(note).replace(/\b\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])\b/g, (date) => formatDate(date))}.`),
  ].filter(Boolean).join(" ");
}

export function describeChange(series) {
  if (!series.change) return ["There is no earlier forecast to compare with."];
  const [since, first, last] = ["since", "first", "last"].map((key) => fromEpochSeconds(series, series.change[key]));
  const [previous, current, change, ...contributions] = series.change.values;
  const decimals = Math.abs(current) >= 1000 ? 0 : Math.abs(current) >= 10 ? 1 : 2;
  const formatValue = (value) => formatDecimal(value, decimals), isVisible = (value) => formatValue(Math.abs(value)) !== "0";
  const components = contributions.map((value, i) => [value, CHANGE_COMPONENTS[i]]).filter(([value]) => isVisible(value));
  const phrases = components.map(([value, name]) => `${formatSigned(value, formatValue)} from ${name}`);
  return [
    `Since ${formatDate(since, { time_zone: series.time_zone })}, the average forecast${series.model === "adjusted" ? " before adjustments" : ""} (${formatDateRange(first, last, series)}) `,
    createBold(isVisible(change) ? `has ${change > 0 ? "risen" : "fallen"} by ${formatValue(Math.abs(change))}` : "has not moved"),
    isVisible(change) ? `, from ${formatValue(previous)} to ${formatValue(current)}` : ` from ${formatValue(current)}`,
    components.length > 1 ? `: ${phrases.join(", ")}.` : isVisible(change) && components.length ? `, because of ${components[0][1]}.` : ".",
  ];
}

// The ensemble reports effects only for known-ahead drivers.
export function describeKnownAheadDrivers(series) {
  const effects = (series.effects ?? []).filter(({ model }) => model === "ensemble" && [model, "adjusted"].includes(series.model));
  return effects.length ? [` It allows for what is known ahead: ${effects.map(({ driver }) => formatName(driver)).join(", ")}.`] : [];
}
