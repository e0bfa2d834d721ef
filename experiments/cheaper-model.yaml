# yaml-language-server: $schema=schemas/experiment.json
# A cheaper model can need more calls and fail more tasks. The default guardrails watch the bill,
# task success and task time.
hypothesis: A smaller model does the same work for less.
owner: developer-tools
# start: 2026-09-01

# People see which model they have. If it changed by the day, they could keep hard work for the days
# with the large one. Comparing different people needs more data, which a saving this large allows.
unit: user

# Keyed by agent, for `abplatform run`. Each sets a default: a user's own --model still wins.
variants:
  control:
    value: {claude: {model: claude-sonnet-4-6}, copilot: {model: claude-sonnet-4.6}}
  small-model:
    value: {claude: {model: claude-haiku-4-5}, copilot: {model: claude-haiku-4.5}}

primary: credits_per_user_day
metrics: [credits_per_successful_task, model_calls_per_task]
