// The screen for the coming days, weeks or months.

import { formatStripHeader, renderBedsNeeded, renderCapacity, renderLastValue, renderRiskStrip, renderShortfall, renderStatus } from "wardcast/cells";
import { formatEstimate, formatPercent } from "wardcast/labels";

// A late location can have more future dates than the others, so they are compared on the common dates.
export function createCommonSelector(entries) {
  const commonStart = entries.map(({ rows }) => rows[0]?.date ?? "").sort().at(-1);
  return (rows) => rows.filter(({ date }) => date >= commonStart);
}

export function buildRiskColumns(entries) {
  const selectCommon = createCommonSelector(entries), common = entries.map(({ rows }) => selectCommon(rows)).find((rows) => rows.length);
  return {
    "Likely full": ({ series }) => renderStatus(series),
    [formatStripHeader(entries[0].series, common)]: ({ series, rows }) => renderRiskStrip(series, selectCommon(rows)),
  };
}

export function buildColumns(entries) {
  const selectCommon = createCommonSelector(entries);
  return {
    "Last reported": ({ series }) => renderLastValue(series),
    "Average to come": ({ series, rows }) => {
      const common = selectCommon(rows);
      return common.length ? formatEstimate(series, common.reduce((sum, { mean }) => sum + mean, 0) / common.length) : "";
    },
    Capacity: ({ rows }) => renderCapacity(rows),
    "Beds needed": ({ rows }) => renderBedsNeeded(rows),
    "Beds to open": ({ series, rows }) => renderShortfall(series, rows),
    ...buildRiskColumns(entries),
  };
}

export function describeRiskColumns(locations) {
  return locations.some(({ status }) => status) &&
    "Each square is a period: dark if it is more likely full than not, and pale with at least a one in five chance. “On or before” is when it has probably been full at least once, which can be before any single dark square.";
}

export function listNotes(locations) {
  const [occupancy, confidence] = locations.find((series) => series.bed_target[0])?.bed_target ?? [];
  const fullAt = locations.find((series) => series.full_at)?.full_at;
  return [
    locations.some(({ parts }) => parts.length) && "Averages and capacities add up to their total. Beds needed do not, since places do not all peak at once.",
    occupancy && `Beds needed keep occupancy at or under ${formatPercent(occupancy)}, with a ${formatPercent(confidence)} chance, on the busiest date. Beds to open are those beyond capacity, on the date of the widest gap.`,
    occupancy && fullAt && `That is stricter than not being full (${formatPercent(fullAt)}), so a place that is unlikely to fill can still have beds to open.`,
    describeRiskColumns(locations),
  ];
}
