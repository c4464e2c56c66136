// The section for analysts: model names, scores and estimated driver effects.

import { getGroupKey, zipObject } from "wardcast/data";
import { createElement, fillTable, getElement } from "wardcast/elements";
import { formatAmount, formatName, formatPercent } from "wardcast/labels";
import { BLACK, BLUE, plotTraces, toAxisTitle } from "wardcast/plots";
import { data } from "wardcast/source";

const MODE_LABELS = { live: "in daily runs", backtest: "in backtests", hub: "on the hub's targets" };

function showScores(series) {
  const scores = data.scores.filter((score) => getGroupKey(score) === getGroupKey(series));
  const columns = {
    Model: (score) => score.model,
    Error: (score) => score.relative_wis?.toFixed(2),
    "95% range held": (score) => formatPercent(score.coverage_95),
    "50% range held": (score) => formatPercent(score.coverage_50),
    "Mean miss": (score) => formatAmount(score.mae),
    Scored: (score) => score.n.toLocaleString("en"),
    Made: (score) => MODE_LABELS[score.mode],
  };
  getElement("scores-section").hidden = !scores.length;
  fillTable(getElement("scores"), columns, scores).forEach((row, i) => row.classList.toggle("total", scores[i].model === series.model));
}

function plotLags(chart, lags, xTitle, yTitle) {
  const rows = lags.map((row) => zipObject(["lag", "value", "lower", "upper"], row));
  const bars = { type: "bar", x: rows.map((row) => row.lag), y: rows.map((row) => row.value), width: 0.7, marker: { color: BLUE } };
  if (rows[0].upper !== null) {
    const array = rows.map((row) => row.upper - row.value), arrayminus = rows.map((row) => row.value - row.lower);
    bars.error_y = { array, arrayminus, color: BLACK };
  }
  const maxLag = Math.max(10, ...bars.x), xaxis = { ...toAxisTitle(xTitle), range: [-0.6, maxLag + 0.6], dtick: maxLag > 14 ? 5 : 1 };
  plotTraces(chart, [bars], { description: `${yTitle} by lag`, xaxis, yaxis: toAxisTitle(yTitle) });
}

function showEffects(series) {
  const section = getElement("effects");
  section.querySelectorAll(".chart").forEach((chart) => globalThis.Plotly?.purge(chart));
  section.replaceChildren();
  for (const { kind, model, driver, lags } of series.effects ?? []) {
    const isEffect = kind === "effect", chart = createElement("div", { className: "chart short" });
    const note = isEffect
      ? `The change in this series after a one-unit change, with 95% intervals (${model}). An association, not a cause.`
      : `The Almon weights that the ${model} model gives each reading.`;
    Object.assign(chart.dataset, { model, driver });
    section.append(
      createElement("h3", {}, `${formatName(driver)}: ${isEffect ? "what has followed a change" : "which readings count most"}`),
      createElement("p", { className: "note" }, note),
      chart,
    );
    const lagTitle = `${{ day: "Days", week: "Weeks", month: "Months" }[series.frequency] ?? "Periods"} later`;
    plotLags(chart, lags, ...(isEffect ? [lagTitle, "Effect"] : ["Readings back from the newest", "Weight"]));
  }
}

// Plotly cannot size a chart inside a closed <details>, so the section is rendered once it is open.
export function showDiagnostics(series) {
  if (!getElement("diagnostics").open) return;
  const relativeWis = series.accuracy?.overall[5]?.toFixed(2);
  getElement("model").textContent =
    `This is the forecast of the model ${series.model}, in the job ${series.job}.` +
    (relativeWis ? ` On this series alone, its error is ${relativeWis} times that of assuming no change.` : "");
  showScores(series);
  showEffects(series);
}
