"""Submissions to the US CDC's forecast hubs, and imports of other teams' forecasts."""
