credits_per_user_day:
  label: Cost per user-day
  numerator: credits
  denominator: user_days
  better: lower

credits_per_active_hour:
  label: Cost per active hour
  numerator: credits
  denominator: active_hours
  better: lower

credits_per_session:
  label: Cost per session
  numerator: credits
  denominator: sessions
  better: lower

credits_per_task:
  label: Cost per task
  numerator: credits
  denominator: tasks
  better: lower

credits_per_successful_task:
  label: Cost per successful task
  numerator: credits
  denominator: {count: events, where: {outcome: true}}
  better: lower

prompt_tokens_per_session:
  numerator: {sum: input_tokens}
  denominator: sessions
  better: lower

model_calls_per_task:
  numerator: model_calls
  denominator: tasks
  better: lower

cache_hit_rate:
  numerator: {sum: cache_read_tokens}
  denominator: {sum: input_tokens}
  better: higher
  proportion: true

seconds_per_task:
  numerator: {sum: seconds, where: {type: task}}
  denominator: {count: seconds, where: {type: task}}
  better: lower

task_success_rate:
  numerator: {count: events, where: {outcome: true}}
  denominator: {count: outcome}
  better: higher

edit_failure_rate:
  numerator: {count: events, where: {type: tool_call, kind: edit, ok: false}}
  denominator: {count: ok, where: {type: tool_call, kind: edit}}
  better: lower

tool_failure_rate:
  numerator: {count: events, where: {type: tool_call, ok: false}}
  denominator: {count: ok, where: {type: tool_call}}
  better: lower

model_error_rate:
  numerator: {count: events, where: {type: model_call, ok: false}}
  denominator: {count: events, where: {type: model_call}}
  better: lower

recoveries_per_task:
  numerator:
    sum: value
    where:
      type: signal
      name: [output_reopened, command_rerun, exploration_repeated, search_narrowed]
  denominator: tasks
  better: lower

interrupts_per_task:
  numerator: {sum: value, where: {type: signal, name: interrupt}}
  denominator: tasks
  better: lower

satisfaction:
  numerator: {sum: value, where: {type: signal, name: satisfaction}}
  denominator: {count: value, where: {type: signal, name: satisfaction}}
  better: higher

subagent_overlap:
  label: Sub-agent overlap
  numerator: {sum: seconds, where: {type: tool_call, kind: subagent}}
  denominator: {wall: seconds, where: {type: tool_call, kind: subagent}}
  better: higher

active_days_per_user:
  numerator: user_days
  denominator: users
  better: higher

tasks_per_user_day:
  label: Tasks per user-day
  numerator: tasks
  denominator: user_days
  better: higher
