# yaml-language-server: $schema=schemas/experiment.json
# The file's name is the key of the experiment and of its flag.
hypothesis: Dropping line numbers from the view tool cuts cost and breaks no edits.
owner: harness-team

# Without a start this is a draft, and everybody gets the control.
# start: 2026-09-01
# end: 2026-09-15            # at 00:00 of this day, so two whole weeks

run: 1                       # raise it to start afresh, as after a stop
rollout: 100%                # can rise during a run, and moves nobody when it does

# Each of a user's days gets its own variant, so people are compared with themselves, which needs far
# less data. Use `user` if one day can change the next, or if people would notice the variant.
unit: day                    # or user, or session

# Only users whose evaluation context matches take part.
# targeting:
#   surface: [cli, app]
#   client_version: ">=1.4 <2"

variants:                    # the first is the control
  control: {weight: 50, value: {line_numbers: true}}
  no-numbers: {weight: 50, value: {line_numbers: false}}

primary: credits_per_user_day

# A saving of a few percent shows for the average user long before it shows on the bill, which a few
# heavy spenders set. The cost guardrail and all dollars stay on the bill.
judge: average_user          # or bill

# The relative harm that we can accept. The kill switch stops a variant that is shown to do more.
# Cost (5%), task_success_rate (5%) and seconds_per_task (10%) stand unless named here, or set to off.
guardrails:
  task_success_rate: 2%
  edit_failure_rate: 10%     # edits may have leaned on the numbers

metrics: [credits_per_task, prompt_tokens_per_session]   # also shown
