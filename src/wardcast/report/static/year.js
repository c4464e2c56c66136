// The year's plan: totals against last year, the peak against the open beds, cost and establishment.

import { formatShortfall } from "wardcast/cells";
import { computeShortfall, decodeBaseline } from "wardcast/data";
import { addNote, createBold, fillSection, renderNullable } from "wardcast/elements";
import { capitalizeText, formatAmount, formatDate, formatDecimal, formatEstimate, formatName, formatPercent, formatSigned } from "wardcast/labels";

// Return the last financial year in `plan`, a scenario or the baseline. It has the most days to come.
const findYear = (plan) => plan.periods.findLast(({ period }) => period === "year");
const formatMonth = (date) => formatDate(date, { frequency: "month" });
const formatTotalRange = (row) => `${formatAmount(row.total_lower_80)} to ${formatAmount(row.total_upper_80)}`;

const computePeriodShortfall = (row) => computeShortfall({ bedsNeeded: row.beds_needed, capacity: row.capacity });

// Return the total a year before `row`, and the growth since. If that period has not ended, its total is partly a forecast.
function compareWithLastYear(plan, row) {
  const start = `${row.period_start.slice(0, 4) - 1}${row.period_start.slice(4)}`;
  const total = row.total_last_year ?? plan.periods.find((other) => other.period === row.period && other.period_start === start)?.total;
  return total ? { total, growth: formatSigned(row.total / total - 1, formatPercent), isForecast: row.total_last_year === null } : null;
}

function formatPlanPeriod({ period, period_start: start, period_end: end }) {
  return period === "year" ? `${formatMonth(start)} to ${formatMonth(end)}` : formatMonth(start);
}

function renderEstablishment(plan, row) {
  const matches = plan.establishments.filter(({ period, period_start: start }) => period === row.period && start === row.period_start);
  return matches.map(({ staffing, establishment }) => (matches.length > 1 ? `${formatName(staffing)} ` : "") + formatDecimal(establishment, 1)).join(", ");
}

// `getPeriod` maps a table's row to {series, plan, row}, where `row` is from `period_plan` or undefined.
function buildPeriodColumns(getPeriod, isLevel) {
  const renderers = {
    [isLevel ? "Bed-days" : "Total"]: ({ row }) => addNote(createBold(formatAmount(row.total)), formatTotalRange(row)),
    "A year earlier": ({ plan, row }) =>
      renderNullable(compareWithLastYear(plan, row), ({ total, growth, isForecast }) => addNote(formatAmount(total), `${isForecast ? "expected; " : ""}now ${growth}`)),
    Peak: ({ series, row }) => addNote(formatEstimate(series, row.peak), formatDate(row.peak_date)),
    "Open beds": ({ row }) => renderNullable(row.capacity, formatAmount),
    "Beds needed": ({ row }) => renderNullable(row.beds_needed, formatAmount),
    "Beds to open": ({ row }) => renderNullable(computePeriodShortfall(row), formatShortfall),
    Cost: ({ row }) => renderNullable(row.cost, formatAmount),
    "Staff (WTE)": ({ plan, row }) => renderEstablishment(plan, row),
  };
  return Object.fromEntries(Object.entries(renderers).map(([header, render]) => [header, (entry) => getPeriod(entry).row && render(getPeriod(entry))]));
}

// Only a level has beds needed.
const hasBeds = (series) => (series.periods ?? []).some((row) => row.beds_needed !== null);

// The columns of the last financial year, for entries that are {series, plan}.
export function buildYearColumns(entries) {
  return buildPeriodColumns(({ series, plan }) => ({ series, plan, row: findYear(plan) }), entries.some(({ series }) => hasBeds(series)));
}

export const hasYear = (series) => Boolean(findYear(decodeBaseline(series)));

export function buildColumns(entries) {
  entries.forEach((entry) => (entry.plan = decodeBaseline(entry.series)));
  return buildYearColumns(entries);
}

export function listNotes(locations) {
  const years = locations.map((series) => findYear(decodeBaseline(series))).filter(Boolean);
  if (!years.length) return ["The forecast does not reach the end of a financial year. Each place's page has its months."];
  return [
    `For ${formatPlanPeriod(years[0])}, with 80% ranges. Days that have passed count as they were reported.`,
    locations.some(({ parts }) => parts.length) && "Totals and costs add up. Peaks and beds needed do not, since places do not all peak at once.",
    ...new Set(years.filter(({ note }) => note).map(({ note }) => `${capitalizeText(note)}.`)),
  ];
}

// Return the paragraphs that summarise the year of `series`, each a list of nodes.
export function describeYear(series) {
  const plan = decodeBaseline(series), year = findYear(plan);
  if (!year || series.is_stale) return [];
  const earlier = compareWithLastYear(plan, year), shortfall = computePeriodShortfall(year), staff = renderEstablishment(plan, year);
  const comparison = earlier ? ` That is ${earlier.growth} on the year before, which ${earlier.isForecast ? "is expected to have" : "had"} ${formatAmount(earlier.total)}.` : "";
  return [
    [
      `For ${formatPlanPeriod(year)}, expect `,
      createBold(`${formatAmount(year.total)} ${hasBeds(series) ? "bed-days" : (series.unit ?? "in all")}`),
      `, and probably ${formatTotalRange(year)}.${comparison}`,
      year.cost !== null && ` The cost is about ${formatAmount(year.cost)}.`,
    ],
    [
      "The peak of the year is ",
      createBold(`about ${formatEstimate(series, year.peak)}`),
      `, around ${formatDate(year.peak_date)}.`,
      shortfall !== null && ` The year needs ${formatAmount(year.beds_needed)} beds, against ${formatAmount(year.capacity)} open.`,
      staff && ` The staff establishment is ${staff} whole-time equivalents.`,
      year.note && ` ${capitalizeText(year.note)}.`,
    ],
  ];
}

// Show each month and financial year of `series`, under the app's what-if if there is one.
export function showPeriods(series) {
  const plan = series.whatIf ?? decodeBaseline(series);
  const rows = series.screen === "year" ? plan.periods.toSorted((a, b) => a.period_end.localeCompare(b.period_end) || a.period.localeCompare(b.period)) : [];
  const header = series.whatIf ? `Period, under: ${series.whatIf.name}` : "Period";
  const columns = { [header]: formatPlanPeriod, ...buildPeriodColumns((row) => ({ series, plan, row }), hasBeds(series)) };
  fillSection("periods", columns, rows).forEach((row, i) => row.classList.toggle("total", rows[i].period === "year"));
}
