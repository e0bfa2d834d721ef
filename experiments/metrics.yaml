# yaml-language-server: $schema=schemas/metrics.json
# Your own metrics, beside the built-in ones. Each is a ratio of two totals per unit.

reruns_per_task:
  label: Re-runs per task
  numerator: {sum: value, where: {type: signal, name: command_rerun}}
  denominator: tasks    # or users, user_days, active_hours, sessions, model_calls, credits, or a total
  better: lower

shell_failure_rate:
  numerator: {count: events, where: {type: tool_call, kind: shell, ok: false}}
  denominator: {count: ok, where: {type: tool_call, kind: shell}}   # the calls that say how they went
  better: lower
