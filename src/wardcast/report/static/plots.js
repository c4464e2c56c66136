// Draw Plotly traces, with a legend in HTML: Plotly's own covers the chart on a phone.

import { createElement, getElement } from "wardcast/elements";

export const BLACK = "#1b2733", BLUE = "#0072b2", RED = "#d55e00", GREY = "#76838f";
export const NARROW_WIDTH_PX = 600;
const MARKER_GLYPHS = { circle: "●", square: "■", "triangle-up": "▲", cross: "✚" };

let plotlyLoaded;

// Evaluating Plotly blocks the page for about a second, so the app paints its tables first.
async function loadPlotly() {
  if (globalThis.Plotly) return;
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  await new Promise((onload, reject) => {
    const onerror = () => reject(new Error("The charts could not be loaded"));
    document.head.append(createElement("script", { src: getElement("plotly").dataset.url, onload, onerror }));
  });
}

// Plotly parses a subset of HTML in labels.
export const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");
const unescapeHtml = (text) => text.replaceAll("&lt;", "<").replaceAll("&amp;", "&");

function renderLegendItem({ name, line, fillcolor, marker }) {
  const swatch = createElement("i", { ariaHidden: "true" }, MARKER_GLYPHS[marker?.symbol]);
  const style = { dot: "dotted", dash: "dashed", dashdot: "dashed" }[line.dash] ?? "solid";
  Object.assign(swatch.style, fillcolor ? { background: fillcolor, height: "10px" } : { color: line.color, borderTop: `${Math.min(10, Math.ceil(line.width))}px ${style}` });
  return createElement("li", {}, swatch, unescapeHtml(name));
}

function showLegend(chart, traces) {
  if (!chart.nextElementSibling?.matches(".legend")) chart.after(createElement("ul", { className: "legend" }));
  chart.nextElementSibling.replaceChildren(...traces.filter(({ name, showlegend }) => name && showlegend !== false).map(renderLegendItem));
}

// `description` is the chart's accessible name. Its figures are in a table or sentence beside it.
export async function plotTraces(chart, traces, { description, xaxis, yaxis }) {
  Object.assign(chart, { role: "img", ariaLabel: description });
  showLegend(chart, traces);
  const layout = {
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: BLACK },
    showlegend: false,
    hovermode: traces[0].type === "bar" ? false : "x unified",
    // On a touch screen, dragging must scroll the page.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    xaxis: { automargin: true, showgrid: false, ...xaxis },
    yaxis: { automargin: true, separatethousands: true, exponentformat: "none", ...yaxis },
  };
  await (plotlyLoaded ??= loadPlotly());
  // A chart that was hidden while the window was resized has an outdated width.
  if (chart.data && chart._fullLayout.width !== chart.clientWidth) Plotly.purge(chart);
  Plotly.react(chart, traces, layout, { displayModeBar: false, responsive: true });
}

export const toAxisTitle = (text) => ({ title: { text: escapeHtml(text), standoff: 8 } });
