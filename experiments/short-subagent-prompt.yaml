# yaml-language-server: $schema=schemas/experiment.json
# A prompt loses more than words. If it no longer says to run independent sub-agents together, they
# run in turn, which cost does not show and subagent_overlap does.
hypothesis: A sub-agent prompt of half the length does no harm, and sub-agents still run in parallel.
owner: harness-team
# start: 2026-09-01
unit: day

variants:
  control: {value: full}
  short: {value: half}

primary: credits_per_user_day
goal: no_harm                # the saving is too small to show; ship if all is inside its margin
guardrails:
  subagent_overlap: 5%
metrics: [prompt_tokens_per_session]
