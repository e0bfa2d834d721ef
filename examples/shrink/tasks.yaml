# Tasks for the example harness and its scripted model. With a real model, take out the next line.
simulated: true
timeout: 1m

tasks:
  review-files:
    prompt: Have a sub-agent review each file, and write REVIEW.md.
    folder: ../harness/project
    check: test -s REVIEW.md
    expect:
      subagent_overlap: {at_least: 1.2}   # 1 is in turn, and 2 is fully in parallel

  second-opinions:
    prompt: Ask one sub-agent about stock.py and another about test.sh. Put their opinions in REVIEW.md.
    folder: ../harness/project
    check: test -s REVIEW.md
    expect:
      subagent_overlap: {at_least: 1.2}

  list-functions:
    prompt: List the functions of stock.py in NOTES.md.
    folder: ../harness/project
    check: grep -q sold_out NOTES.md
    expect:
      model_calls: {at_most: 3}
