// The screen for now: the patients who are in, the next peak and the night.

import { formatShortfall, renderCapacity, renderHighestForecast, renderLastValue, renderProbability } from "wardcast/cells";
import { computeShortfall, isSubdaily } from "wardcast/data";
import { addNote, fillSection, renderNullable } from "wardcast/elements";
import { buildRiskColumns, describeRiskColumns } from "wardcast/fortnight";
import { formatAmount, formatClockTime, formatDate, formatEstimate } from "wardcast/labels";

const PEAK_DAY_COUNT = 2;

const renderPeak = (series, day) => addNote(formatEstimate(series, day.peak), `at ${formatClockTime(day.peak_time, series.time_zone)}`);
const renderMidnight = (series, day) => renderNullable(day?.midnight, (value) => formatEstimate(series, value));

function buildHourlyColumns(entries) {
  const current = entries.filter(({ rows }) => rows.length);
  const dates = [...new Set(current.flatMap(({ series }) => (series.peaks ?? []).map((day) => day.target_date)))].sort().slice(0, PEAK_DAY_COUNT);
  const findDay = ({ series, rows }, date) => (rows.length ? series.peaks?.find((day) => day.target_date === date) : undefined);
  const peakColumns = dates.flatMap((date) => [
    [`Peak, ${formatDate(date)}`, (entry) => renderNullable(findDay(entry, date), (day) => renderPeak(entry.series, day))],
    [`Midnight, end of ${formatDate(date).slice(0, 3)}`, (entry) => renderMidnight(entry.series, findDay(entry, date))],
  ]);
  const busiest = { "Busiest period": ({ series, rows }) => renderHighestForecast(series, rows) };
  return { ...(dates.length ? Object.fromEntries(peakColumns) : busiest), ...buildRiskColumns(entries) };
}

function buildDailyColumns() {
  const renderNext = (getValue, render) => ({ rows }) => renderNullable(rows[0] && getValue(rows[0]), render);
  return {
    "Next forecast": ({ series, rows: [next] }) => next && addNote(formatEstimate(series, next.median), formatDate(next.date, series)),
    "95% range": ({ series, rows: [next] }) => next && `${formatEstimate(series, next.lower95)} to ${formatEstimate(series, next.upper95)}`,
    "Chance full then": renderNext((row) => row.probability, renderProbability),
    "Beds to open then": renderNext(computeShortfall, formatShortfall),
  };
}

export function buildColumns(entries) {
  const isHourly = isSubdaily(entries[0].series);
  return {
    "Last reported": ({ series }) => renderLastValue(series),
    Capacity: ({ rows }) => renderCapacity(isHourly ? rows : rows.slice(0, 1)),
    ...(isHourly ? buildHourlyColumns(entries) : buildDailyColumns()),
  };
}

export function listNotes(locations) {
  if (!isSubdaily(locations[0])) return [];
  return [
    `Times are local to ${locations[0].time_zone}.`,
    locations.some(({ peaks }) => peaks) && "A day's peak is above the forecast of any one hour, since it may come at any of them. Today's includes the hours that have passed.",
    describeRiskColumns(locations),
  ];
}

export function showPeaks(series) {
  const columns = {
    Day: (day) => formatDate(day.target_date),
    Peak: (day) => renderPeak(series, day),
    "80% range": (day) => `${formatEstimate(series, day.peak_lower_80)} to ${formatEstimate(series, day.peak_upper_80)}`,
    "At midnight": (day) => renderMidnight(series, day),
    Capacity: (day) => renderNullable(day.capacity, formatAmount),
    "Chance full": (day) => renderNullable(day.probability_full, renderProbability),
    "Beds needed": (day) => formatAmount(day.beds_needed),
  };
  fillSection("peaks", columns, series.is_stale ? [] : (series.peaks ?? []));
}
