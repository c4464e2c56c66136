// The sentences on a series' track record.

import { fromEpochSeconds } from "wardcast/data";
import { createBold } from "wardcast/elements";
import { appendUnit, formatAmount, formatCount, formatDate, formatPercent } from "wardcast/labels";
import { data } from "wardcast/source";

// Errors on nearby dates are correlated, so a comparison needs many forecasts, spanning several horizons.
export const MIN_FORECASTS = 8;
const MIN_HORIZONS = 3;
// Mean absolute errors that differ by less than this fraction are reported as equal.
export const MIN_IMPROVEMENT = 0.1;
const RULE_DESCRIPTIONS = {
  day: "the average of the last six like weekdays",
  week: "the average of the last six weeks",
  month: "the same month a year before",
};

export function describeRule({ frequency }) {
  return `the spreadsheet rule (${RULE_DESCRIPTIONS[frequency] ?? "the average of the same hour in the last six weeks"})`;
}

function isSampleSufficient(series, forecastCount, dateCount) {
  return forecastCount >= MIN_FORECASTS && dateCount >= MIN_HORIZONS * series.forecast.length;
}

function compareWithRule(series) {
  const { overall, paired } = series.accuracy, [forecastCount, dateCount, mae, ruleMae] = paired;
  const rule = describeRule(series);
  if (series.model === data.rule) return `This forecast is itself ${rule}.`;
  if (!data.jobs_with_rule.includes(series.job)) return `It is not compared with ${rule}, which is not run for it.`;
  if (!forecastCount) return `There is no outcome yet on which to compare it with ${rule}.`;
  const comparison = forecastCount === overall[0] && mae === overall[2]
    ? `On the same dates, ${rule} missed by ${formatAmount(ruleMae, 2)}.`
    : `On ${formatCount(forecastCount, "forecast")} that ${rule} also made, it missed by ${formatAmount(mae, 2)} and the rule by ${formatAmount(ruleMae, 2)}.`;
  if (!isSampleSufficient(series, forecastCount, dateCount)) return `${comparison} That is too short a record to say which is better.`;
  if (mae < (1 - MIN_IMPROVEMENT) * ruleMae) return `${comparison} So its misses were ${formatPercent(1 - mae / ruleMae)} smaller than the rule's.`;
  return `${comparison} ${ruleMae < (1 - MIN_IMPROVEMENT) * mae ? "So the rule has done better here." : "So the two have done about as well."}`;
}

export function describeAccuracy(series) {
  if (!series.accuracy) return ["No earlier forecast of this series has an outcome yet, so it has no record."];
  const [forecastCount, dateCount, mae, coverage, backtestCount] = series.accuracy.overall;
  const subject = backtestCount < forecastCount ? `${backtestCount} of those forecasts` : backtestCount > 1 ? "Those forecasts" : "That forecast";
  return [
    `In ${formatCount(forecastCount, "earlier forecast")} since ${formatDate(fromEpochSeconds(series, series.accuracy.since), { time_zone: series.time_zone })}, this series' forecast `,
    createBold(`missed by ${appendUnit(series, formatAmount(mae, 2))} on average`),
    `. ${compareWithRule(series)} The 95% range held ${formatPercent(coverage)} of outcomes`,
    isSampleSufficient(series, forecastCount, dateCount) ? "." : ", though so few say little.",
    backtestCount ? ` ${subject} ${backtestCount > 1 ? "were" : "was"} made later as a test, from the data up to the day.` : "",
  ];
}
