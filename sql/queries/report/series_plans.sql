-- One row per series in `calendar` that has any of these: daily peaks, shifts, a year's plan,
-- discharges needed, or components. Rows keep their tables' column names, as in the JSON API.
with peaks as (
    select
        job, metric, location,
        list({
            'target_date': target_date, 'peak': peak, 'peak_time': epoch_ms(peak_time),
            'peak_lower_80': peak_lower_80, 'peak_upper_80': peak_upper_80, 'midnight': midnight,
            'capacity': capacity, 'probability_full': probability_full, 'beds_needed': beds_needed
        } order by target_date) as peaks
    from daily_peaks
    semi join calendar using (job, metric, location)
    group by all
),

shifts as (
    select
        job, metric, location,
        list({
            'staffing': staffing, 'shift': shift, 'target_date': target_date,
            'shift_start': epoch_ms(shift_start), 'shift_end': epoch_ms(shift_end),
            'staff_needed': staff_needed, 'staff_rostered': staff_rostered,
            'staff_short': staff_short
        } order by staffing, shift_start) as shifts
    from staffing_plan
    semi join calendar using (job, metric, location)
    where target_date <= as_of + $shift_days::int
    group by all
),

periods as (
    select
        job, metric, location,
        list({
            'scenario': scenario, 'period': period, 'period_start': period_start,
            'period_end': period_end, 'total': total, 'total_lower_80': total_lower_80,
            'total_upper_80': total_upper_80, 'total_last_year': total_last_year, 'peak': peak,
            'peak_date': peak_date, 'capacity': capacity, 'beds_needed': beds_needed, 'cost': cost,
            'note': note
        } order by scenario nulls first, period_start) as periods
    from period_plan
    semi join (from calendar where is_year_plan) using (job, metric, location)
    where period != 'week'
    group by all
),

establishments as (
    select
        job, metric, location,
        list({
            'staffing': staffing, 'scenario': scenario, 'period': period,
            'period_start': period_start, 'establishment': establishment
        } order by staffing, period_start) as establishments
    from staff_establishment
    semi join (from calendar where is_year_plan) using (job, metric, location)
    group by all
),

-- 52 weeks back, so that weekdays align. The steps are those of the dates that it is plotted at.
last_year as (
    select
        job, metric, location,
        list_sort(list([round((epoch(date + 364) - start) / step_seconds), round(value, decimals)]))
            as last_year
    from observations
    join (from calendar where is_year_plan) as calendar using (metric, location)
    where "time" is null and epoch(date + 364) >= start and date <= calendar.as_of
    group by all
),

discharges as (
    select
        job, metric, location,
        list_sort(list([round((epoch(target_date) - start) / step_seconds), discharges_needed]))
            as discharges
    from discharge_plan
    join (from calendar where not is_year_plan) using (job, metric, location)
    group by all
),

-- Components are explained at one target: the highest median that is not in the past.
highest as (
    select job, metric, location, coalesce(epoch(target_time), epoch(target_date)) as position
    from latest_forecasts
    semi join calendar using (job, metric, location)
    qualify row_number() over (
        partition by job, metric, location
        order by target_date >= as_of desc, median desc, target_date, target_time
    ) = 1
),

components as (
    select
        job, metric, location,
        {
            'step': round((any_value(position) - any_value(start)) / any_value(step_seconds)),
            'values': list({'name': component, 'value': value})
        } as components
    from (
        select *, coalesce(epoch(target_time), epoch(target_date)) as position
        from forecast_components
    )
    semi join highest using (job, metric, location, position)
    join calendar using (job, metric, location)
    group by job, metric, location
)

select
    job, metric, location,
    {
        'peaks': peaks.peaks, 'shifts': shifts.shifts, 'periods': periods.periods,
        'establishments': establishments.establishments, 'last_year': last_year.last_year,
        'discharges': discharges.discharges, 'components': components.components
    } as details
from peaks
full join shifts using (job, metric, location)
full join periods using (job, metric, location)
full join establishments using (job, metric, location)
full join last_year using (job, metric, location)
full join discharges using (job, metric, location)
full join components using (job, metric, location);
