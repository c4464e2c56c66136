// The table cells that several screens share.

import { computeShortfall, findMaxRow, toHash } from "wardcast/data";
import { addNote, createBold, createElement, createWarning } from "wardcast/elements";
import { formatAmount, formatDate, formatDateRange, formatEstimate, formatPeriod, formatProbability } from "wardcast/labels";
import { data } from "wardcast/source";

// The probability thresholds of the statuses in `capacity_outlook`.
export const { possible: POSSIBLE, likely: LIKELY } = data.risk_thresholds;
const MAX_STRIP_CELLS = 56;

export const createLink = (series, text) => createElement("a", { href: toHash(series) }, text);

// A link to `series`, marked if a person has adjusted its forecast.
export function renderLocation(series, name = series.location_name) {
  const mark = series.model === "adjusted" && createElement("span", { className: "tag" }, "adjusted");
  return createElement("span", {}, createLink(series, name), mark && " ", mark);
}

function classifyRisk(probability) {
  return probability > LIKELY ? "likely" : probability >= POSSIBLE ? "possible" : "unlikely";
}

// A heat map with one square per date. In a long forecast, a square is the worst of several dates.
export function renderRiskStrip(series, rows) {
  const risks = rows.filter((row) => row.probability !== null), size = Math.ceil(risks.length / MAX_STRIP_CELLS);
  const cells = [...Map.groupBy(risks, (_, i) => Math.floor(i / size)).values()].map((chunk) => {
    const { date, probability } = findMaxRow(chunk, (row) => row.probability);
    return createElement("i", { className: classifyRisk(probability), title: `${formatDate(date, series)}: ${formatProbability(probability)}` });
  });
  const ariaLabel = `Likely full in ${risks.filter((row) => row.probability > LIKELY).length} of ${risks.length} periods`;
  return cells.length ? createElement("span", { className: "strip", role: "img", ariaLabel }, ...cells) : "";
}

export function formatStripHeader(series, rows) {
  return rows?.length ? formatDateRange(rows[0].date, rows.at(-1).date, series) : "";
}

export function renderStatus(series) {
  const { status, likely_by_date: date } = series;
  if (status === null) return "";
  if (series.is_stale || status === "cannot be judged") return "Cannot be judged";
  if (status === "already full") return createWarning("Already full");
  const text = status === "likely" ? createWarning(`On or before ${formatPeriod(date, series)}`) : { possible: "Possible", unlikely: "Unlikely" }[status];
  return addNote(text, `${formatProbability(series.probability_ever_full)} chance`);
}

export const renderProbability = (value) => (value > LIKELY ? createWarning(formatProbability(value)) : formatProbability(value));

export function renderCapacity(rows) {
  const beds = rows.map(({ capacity }) => capacity).filter((capacity) => capacity !== null);
  const [min, max] = [Math.min(...beds), Math.max(...beds)];
  const change = min < beds[0] ? `falls to ${formatAmount(min)}` : max > beds[0] && `rises to ${formatAmount(max)}`;
  return beds.length ? addNote(formatAmount(beds[0]), change) : "";
}

export function renderHighestForecast(series, rows) {
  const peak = findMaxRow(rows, ({ median }) => median);
  return peak ? addNote(formatEstimate(series, peak.median), formatDate(peak.date, series)) : "";
}

export function renderBedsNeeded(rows) {
  const peak = findMaxRow(rows, (row) => row.bedsNeeded);
  return peak ? formatAmount(peak.bedsNeeded) : "";
}

export const formatShortfall = (beds) => (beds ? `+${formatAmount(beds)}` : "None");

export function renderShortfall(series, rows) {
  const worst = findMaxRow(rows, computeShortfall);
  if (!worst) return "";
  return computeShortfall(worst) ? addNote(createBold(formatShortfall(computeShortfall(worst))), formatDate(worst.date, series)) : "None";
}

export function renderLastValue(series) {
  const state = series.is_stale ? "stopped" : series.is_late && "late";
  const value = series.last_value === null ? "Withdrawn" : formatAmount(series.last_value);
  return addNote(state ? createWarning(`${value} (${state})`) : value, formatDate(series.last_observed, series));
}
