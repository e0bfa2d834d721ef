# Tasks for scripted_model.py. With a real model, take out the next line.
simulated: true
timeout: 1m

expect:                      # of every task
  signals.command_rerun: {at_most: 0}

tasks:
  fix-the-bug:
    prompt: The tests fail (sh test.sh). Find the cause and fix it.
    folder: project
    check: sh test.sh

  list-functions:
    prompt: List the functions of stock.py in NOTES.md.
    folder: project
    check: grep -q sold_out NOTES.md
    expect:
      model_calls: {at_most: 3}

  count-functions:
    prompt: Count the functions in this folder, and write the number to COUNT.md.
    folder: .
    check: test -s COUNT.md

  two-jobs:
    prompt: Run two jobs in the background. One counts the lines of stock.py into size.txt, and one writes the date to built.txt.
    folder: project
    check: test -s size.txt -a -s built.txt

  two-reviews:
    prompt: Have a sub-agent review each file, and write REVIEW.md.
    folder: project
    check: test -s REVIEW.md
    expect:
      subagent_overlap: {at_least: 1.2}   # 1 is in turn, and 2 is fully in parallel
