# yaml-language-server: $schema=schemas/experiment.json
# Shorter tool output saves tokens on every later call, but an agent that misses something reads or
# runs it again. So the whole day's cost decides, and recoveries are shown beside it.
hypothesis: Compressing install, build and test noise cuts cost without making the agent repeat work.
owner: harness-team
# start: 2026-09-01
unit: day

variants:
  control: {value: "off"}
  selective: {value: selective}       # noise only; source, diffs and failures stay whole
  over-eager: {value: everything}     # the warning example: cheaper calls, and more of them

primary: credits_per_user_day
judge: average_user                 # the saving is a few percent; the cost guardrail stays on the bill
# trigger: compression_would_fire   # the example harness sends it in every arm
metrics: [credits_per_task, model_calls_per_task, recoveries_per_task, reruns_per_task]
