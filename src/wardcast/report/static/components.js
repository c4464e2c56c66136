// Why the forecast says so: the components of its highest median, as a sentence and a small chart.

import { decodeForecast } from "wardcast/data";
import { createBold, fillParagraphs, getElement } from "wardcast/elements";
import { formatDecimal, formatPeriod, formatSigned } from "wardcast/labels";
import { BLUE, RED, plotTraces } from "wardcast/plots";

const COMPONENT_LABELS = {
  trend: "the trend",
  weekday: "the day of the week",
  hour: "the time of day",
  season: "the time of year",
  holidays: "holidays",
  drivers: "known drivers",
  adjustments: "adjustments",
  unattributed: "no one cause",
};
const BAR_HEIGHT_PX = 26, AXIS_HEIGHT_PX = 40;

export function showComponents(series) {
  const section = getElement("why"), chart = section.querySelector(".chart");
  section.hidden = !series.components || series.is_stale;
  if (section.hidden) return;
  const { step, values } = series.components, { median, date } = decodeForecast(series).find((row) => row.step === step);
  const formatValue = (value) => formatDecimal(value, Math.abs(median) >= 1000 ? 0 : Math.abs(median) >= 10 ? 1 : 2);
  const level = values.find(({ name }) => name === "level")?.value ?? 0;
  const changes = values
    .filter(({ name, value }) => name !== "level" && formatValue(Math.abs(value)) !== "0")
    .map(({ name, value }) => ({ label: COMPONENT_LABELS[name] ?? name, value, text: formatSigned(value, formatValue) }))
    .sort((a, b) => Math.abs(b.value) - Math.abs(a.value));
  const phrases = new Intl.ListFormat("en-GB").format(changes.map(({ label, text }) => `${text} from ${label}`));
  fillParagraphs(section.querySelector(".sentence"), [[
    "The highest forecast is ",
    createBold(formatValue(median)),
    `, for ${formatPeriod(date, series)}. That is the current level of ${formatValue(level)}`,
    changes.length ? `, with ${phrases}.` : ".",
  ]]);
  chart.hidden = !changes.length;
  if (chart.hidden) return;
  chart.style.height = `${AXIS_HEIGHT_PX + BAR_HEIGHT_PX * changes.length}px`;
  const bars = {
    type: "bar",
    orientation: "h",
    x: changes.map(({ value }) => value),
    y: changes.map(({ label }) => label),
    marker: { color: changes.map(({ value }) => (value > 0 ? RED : BLUE)) },
  };
  return plotTraces(chart, [bars], { description: `Changes from the level: ${phrases}`, yaxis: { autorange: "reversed", ticksuffix: " " } });
}
