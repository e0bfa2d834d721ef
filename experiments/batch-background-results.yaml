# yaml-language-server: $schema=schemas/experiment.json
# Each turn spent fetching a background job's result sends the whole context again.
hypothesis: Delivering background results in one batch saves model calls, and so cost per task.
owner: harness-team
# start: 2026-09-01
unit: day

targeting:
  surface: [cli, app]        # code review runs no background jobs

variants:
  control: {value: false}
  batched: {value: true}

primary: credits_per_task
metrics: [model_calls_per_task]
