// The charts of a series over time. The palette is Okabe-Ito, and no two lines differ by colour alone.

import { decodeForecast, decodeRows, getPeriodSteps, isAdjustedRow, isSubdaily, toDate, toInstant } from "wardcast/data";
import { formatEstimate, formatName, formatPercent, formatTitle, toLocalTime } from "wardcast/labels";
import { BLACK, BLUE, GREY, NARROW_WIDTH_PX, RED, escapeHtml, plotTraces, toAxisTitle } from "wardcast/plots";

const SCENARIO_STYLES = [["#009e73", "circle"], ["#cc79a7", "square"], ["#e69f00", "triangle-up"], ["#56b4e9", "cross"]];
// Periods of history plotted before a forecast: the minimum, and the number per forecast step.
const MIN_HISTORY = 21, HISTORY_PER_STEP = 2;
// Markers on more points than this would hide the line.
const MAX_MARKERS = 60;
// [tick format, hover format]
const DATE_FORMATS = {
  day: ["%-d %b", "%a %-d %b %Y"],
  week: ["%-d %b<br>%Y", "Week to %-d %b %Y"],
  month: ["%b<br>%Y", "%B %Y"],
};
const HOUR_FORMATS = ["%H:%M<br>%a %-d %b", "%a %-d %b %H:%M"];

// Plotly has no time zones, so instants are plotted as naive local times.
function plotTimeSeries(chart, series, traces, description) {
  const [tickformat, hoverformat] = DATE_FORMATS[series.frequency] ?? HOUR_FORMATS, nticks = chart.clientWidth < NARROW_WIDTH_PX ? 4 : 9;
  const local = isSubdaily(series) ? traces.map((trace) => ({ ...trace, x: trace.x.map((x) => toLocalTime(x, series.time_zone)) })) : traces;
  const xaxis = { type: "date", tickformat: series.screen === "year" ? DATE_FORMATS.month[0] : tickformat, hoverformat, tickangle: 0, nticks };
  return plotTraces(chart, local, { description: `${formatTitle(series)}. ${description}`, xaxis, yaxis: toAxisTitle(series.unit ?? formatName(series.metric)) });
}

// A null point breaks the line at each gap in the data. A clock change lengthens a block by one step.
function buildHistoryTrace(series, firstStep) {
  const x = [], y = [], { actuals, steps } = series, periodSteps = getPeriodSteps(series);
  actuals.forEach((value, i) => {
    const step = steps?.[i] ?? i;
    if (step < firstStep) return;
    if (x.length && steps && step - steps[i - 1] > 1.5 * periodSteps) {
      x.push(toDate(series, step - periodSteps));
      y.push(null);
    }
    x.push(toDate(series, step));
    y.push(value);
  });
  return { x, y, name: "Reported", mode: "lines+markers", marker: { size: x.length > MAX_MARKERS ? 2 : 4 }, line: { color: BLACK, width: 1.3 } };
}

function buildIntervalTrace(rows, level, opacity) {
  const x = rows.map(({ date }) => date), [lower, upper] = ["lower", "upper"].map((bound) => rows.map((row) => row[bound + level]));
  const name = `${level}% range`, color = `rgba(0, 114, 178, ${opacity})`;
  const outline = { name, mode: "lines", hoverinfo: "skip", x: [...x, ...x.toReversed()], y: [...lower, ...upper.reverse()] };
  return rows.length === 1 ? { ...outline, line: { color, width: 12 } } : { ...outline, fill: "toself", fillcolor: color, line: { width: 0 } };
}

function buildMedianTrace(series, rows, name) {
  const formatValue = (value) => formatEstimate(series, value);
  return {
    x: rows.map(({ date }) => date),
    y: rows.map(({ median }) => median),
    text: rows.map((row) => formatValue(row.median) + ("lower95" in row ? ` (${formatValue(row.lower95)} to ${formatValue(row.upper95)})` : "")),
    hovertemplate: "%{text}",
    name,
    mode: rows.length < 6 ? "lines+markers" : "lines",
    marker: { symbol: "diamond", size: 8 },
    line: { color: BLUE, width: rows.length > MAX_MARKERS ? 2 : 3 },
  };
}

// A step line at `fraction` of capacity. Each date's value spans half a period on either side.
function buildCapacityTrace(series, rows, fraction, name, line) {
  const getMidpoint = ({ step, date }, direction) => toInstant((Date.parse(date) + Date.parse(toDate(series, step + direction * getPeriodSteps(series)))) / 2);
  return {
    x: decodeForecast(series).flatMap((row) => [getMidpoint(row, -1), getMidpoint(row, 1)]),
    y: rows.flatMap(({ capacity }) => Array(2).fill(capacity === null ? null : fraction * capacity)),
    name,
    mode: "lines",
    hoverinfo: "skip",
    line,
  };
}

function buildScenarioTraces(series, forecast, scenarios) {
  return scenarios.flatMap(({ name, rows }, i) => {
    const [color, symbol] = SCENARIO_STYLES[i % SCENARIO_STYLES.length], label = escapeHtml(formatName(name));
    const isChanged = (key) => rows.some((row, index) => row[key] !== forecast[index][key]);
    const marker = { symbol, size: 6, maxdisplayed: 24 };
    return [
      isChanged("median") && { ...buildMedianTrace(series, rows, label), mode: "lines+markers", marker, line: { color, width: 1.5 } },
      isChanged("capacity") && buildCapacityTrace(series, rows, 1, `${label}: capacity`, { color, width: 1.5, dash: "dashdot" }),
    ].filter(Boolean);
  });
}

function buildReferenceTrace(series, rows, name, line) {
  return { ...buildMedianTrace(series, rows, name), mode: "lines", line };
}

// Plot the forecast of `series`, with a line for each of `scenarios`.
export function plotForecast(chart, series, scenarios) {
  const rows = decodeForecast(series), isAdjusted = rows.some(isAdjustedRow);
  const historyLength = Math.max(MIN_HISTORY, (chart.clientWidth < NARROW_WIDTH_PX ? 1 : HISTORY_PER_STEP) * rows.length);
  const traces = [buildIntervalTrace(rows, 95, 0.16), buildIntervalTrace(rows, 50, 0.34)];
  if (series.last_year) traces.push(buildReferenceTrace(series, decodeRows(series, ["median"], series.last_year), "A year earlier", { color: GREY, width: 1 }));
  traces.push(buildHistoryTrace(series, rows[0].step - historyLength * getPeriodSteps(series)));
  if (isAdjusted) {
    const unadjusted = rows.map(({ date, unadjusted: median }) => ({ date, median }));
    traces.push(buildReferenceTrace(series, unadjusted, "Before adjustment", { color: BLUE, width: 1.5, dash: "dash" }));
  }
  traces.push(buildMedianTrace(series, rows, isAdjusted ? "Forecast (adjusted)" : "Forecast"));
  if (rows.some(({ capacity }) => capacity !== null)) {
    const { full_at: fullAt } = series, line = { color: RED, width: 2 };
    traces.push(buildCapacityTrace(series, rows, 1, "Capacity", line));
    // `full_at` is null in a warehouse upgraded from format 1, until its next run.
    if (fullAt) traces.push(buildCapacityTrace(series, rows, fullAt, `Full (${formatPercent(fullAt)})`, { ...line, dash: "dot" }));
  }
  return plotTimeSeries(chart, series, [...traces, ...buildScenarioTraces(series, rows, scenarios)], "Reported values and the forecast.");
}

export function plotPastForecasts(chart, series) {
  const forecasts = series.past.map((rows) => decodeRows(series, ["lower95", "median", "upper95"], rows));
  const traces = forecasts.flatMap((rows, i) =>
    [buildIntervalTrace(rows, 95, 0.16), buildMedianTrace(series, rows, "Forecast then")].map((trace) => ({ ...trace, showlegend: i === 0 })),
  );
  const history = buildHistoryTrace(series, forecasts[0][0].step - 10 * getPeriodSteps(series));
  return plotTimeSeries(chart, series, [...traces, history], "Earlier forecasts, and what happened.");
}
