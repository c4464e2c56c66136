# Deploys the flows to a Prefect server of your own: see docs/guides/operating.md.
# WARDCAST_WORKSPACE is the workspace's absolute path on the worker's machine.
name: wardcast

# The code comes from the installed package, so there is nothing to build or pull.
pull: []

definitions:
  work_pool: &work_pool
    name: wardcast
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - name: daily
    entrypoint: wardcast.flows.refresh.refresh
    parameters:
      workspace: "{{ $WARDCAST_WORKSPACE }}"
    schedules:
      - cron: "0 6 * * *"
        timezone: UTC
    work_pool: *work_pool

  # Only for a workspace that has jobs finer than a day: set `active` to true.
  - name: hourly
    entrypoint: wardcast.flows.refresh.refresh
    parameters:
      workspace: "{{ $WARDCAST_WORKSPACE }}"
      hourly: true
    schedules:
      - cron: "5 * * * *"
        timezone: UTC
        active: false
    work_pool: *work_pool

  - name: on-demand
    entrypoint: wardcast.flows.backtest.backtest
    parameters:
      workspace: "{{ $WARDCAST_WORKSPACE }}"
    work_pool: *work_pool
