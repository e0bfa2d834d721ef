#!/bin/sh
# Records a task as a success if your project's check passes when the agent has finished its answer.
#
#   task-outcome.sh make test
#
# Stock agents report no success of their own. See claude-settings.json for how to hook this in.

# Outside `abplatform run` no cost is recorded, so an outcome would have nothing to go with.
[ -n "$ABPLATFORM_LAUNCHED" ] || exit 0

if "$@" </dev/null >/dev/null 2>&1; then outcome=true; else outcome=false; fi
# A hook that fails would disturb the agent.
abplatform signal task_success "$outcome" || true
