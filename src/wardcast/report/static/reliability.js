// The reliability chart: the stated chances of filling, against how often the places then filled.

import { createBold, fillParagraphs, getElement } from "wardcast/elements";
import { formatAmount, formatPercent } from "wardcast/labels";
import { BLUE, GREY, plotTraces, toAxisTitle } from "wardcast/plots";
import { data } from "wardcast/source";

// Chances from consecutive runs cover nearly the same dates, so a band needs many.
const MIN_CHANCES = 100;
const PERCENT_AXIS = { range: [-0.04, 1.04], tickformat: ".0%", dtick: 0.2, zeroline: false };

function describeBand({ n, stated_probability: stated, observed_frequency: observed }) {
  return [
    `Of ${formatAmount(n)} given about ${formatPercent(stated)}, `,
    createBold(`${formatPercent(observed)} filled`),
    n < MIN_CHANCES ? ", though so few say little." : ".",
  ];
}

// Show the record of the job and metric of `series`, if they have a capacity.
export function showReliability({ job, metric, status }) {
  const bands = data.reliability.filter((band) => band.job === job && band.metric === metric);
  const chart = getElement("reliability-chart");
  getElement("reliability").hidden = !status && !bands.length;
  chart.parentElement.hidden = !bands.length;
  const introduction = bands.length
    ? "Each run gives every place a chance of being full at least once. Points above the dashed line mean that the chances were too low."
    : "No chance of filling has reached its last date yet, so there is nothing to compare.";
  fillParagraphs(getElement("reliability-summary"), [[introduction], ...bands.map(describeBand)]);
  if (!bands.length) return;
  const observed = {
    name: "What happened",
    x: bands.map((band) => band.stated_probability),
    y: bands.map((band) => band.observed_frequency),
    mode: "lines+markers",
    marker: { symbol: "circle", size: bands.map(({ n }) => (n < MIN_CHANCES ? 6 : 11)) },
    line: { color: BLUE, width: 2 },
  };
  const ideal = { name: "As stated", x: [0, 1], y: [0, 1], mode: "lines", hoverinfo: "skip", line: { color: GREY, width: 1.5, dash: "dash" } };
  return plotTraces(chart, [observed, ideal], {
    description: "How often places filled, by the chance that they were given.",
    xaxis: { ...PERCENT_AXIS, ...toAxisTitle("Stated chance") },
    yaxis: { ...PERCENT_AXIS, ...toAxisTitle("Filled") },
  });
}
