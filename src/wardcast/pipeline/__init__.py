"""One run, independent of Prefect: its request, fits, polling, planning and alerts."""
