// "How did we do?": last month's published forecasts against outcomes and the spreadsheet rule.

import { addNote, createBold, renderNullable } from "wardcast/elements";
import { appendUnit, formatAmount, formatCount, formatDateRange, formatPercent, formatTitle } from "wardcast/labels";
import { MIN_FORECASTS, MIN_IMPROVEMENT, describeRule } from "wardcast/record";

const formatMiss = (value) => formatAmount(value, 2);

function compareMisses({ forecasts, mean_miss: miss, rule_mean_miss: ruleMiss }) {
  if (ruleMiss === undefined) return "";
  if (forecasts < MIN_FORECASTS) return "Too few to say";
  return miss < (1 - MIN_IMPROVEMENT) * ruleMiss ? "The forecast" : ruleMiss < (1 - MIN_IMPROVEMENT) * miss ? "The rule" : "About the same";
}

function judgeAdjustments({ adjusted_mean_miss: adjusted, unadjusted_mean_miss: unadjusted }) {
  return adjusted < unadjusted ? "helped" : adjusted > unadjusted ? "did not help" : "made no difference";
}

export function describeAdjustments({ review }) {
  if (!review?.adjusted_targets) return [];
  return [
    " In the last month, ",
    createBold(`adjustments ${judgeAdjustments(review)}`),
    `: on the ${formatCount(review.adjusted_targets, "value")} that they changed, the miss was ${formatMiss(review.adjusted_mean_miss)}, against ${formatMiss(review.unadjusted_mean_miss)} without them.`,
  ];
}

export function describeReview(series) {
  const { review } = series;
  if (!review) return ["No forecast has an outcome yet, so there is nothing to review."];
  return [
    `${formatTitle(series)}, ${formatDateRange(review.first_date, review.last_date, series)}. The forecast `,
    createBold(`missed by ${appendUnit(series, formatMiss(review.mean_miss))} on average`),
    `, on a level of ${formatAmount(review.mean_observed)}.`,
    review.rule_mean_miss === undefined ? ` It is not compared with ${describeRule(series)}, which made no forecast.` : ` On the same dates, ${describeRule(series)} missed by ${formatMiss(review.rule_mean_miss)}.`,
    ...describeAdjustments(series),
  ];
}

export function buildColumns() {
  const renderers = {
    Forecasts: (review) => addNote(formatAmount(review.forecasts), review.backtests && `${review.backtests} as tests`),
    Happened: (review) => formatAmount(review.mean_observed),
    Forecast: (review) => formatAmount(review.mean_forecast),
    "Average miss": (review) => createBold(formatMiss(review.mean_miss)),
    "The rule's miss": (review) => renderNullable(review.rule_mean_miss, formatMiss),
    Closer: compareMisses,
    "95% range held": (review) => formatPercent(review.coverage_95),
    Adjustments: (review) =>
      review.adjusted_targets && addNote(`They ${judgeAdjustments(review)}`, `miss ${formatMiss(review.adjusted_mean_miss)}, or ${formatMiss(review.unadjusted_mean_miss)} without`),
  };
  return Object.fromEntries(Object.entries(renderers).map(([header, render]) => [header, ({ series }) => series.review && render(series.review)]));
}

export function listNotes([series]) {
  return [
    `Figures are averages in ${series.unit ?? "the metric's own unit"}, over every forecast of those dates, however far ahead it was made.`,
    `The rule is ${describeRule(series)}. Misses within ${formatPercent(MIN_IMPROVEMENT)} of each other count as the same, and fewer than ${MIN_FORECASTS} forecasts are too few to say.`,
    "A test is a forecast that was made later, from the data up to its day.",
  ];
}
