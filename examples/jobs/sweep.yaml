# A parameter sweep: twenty runs of one command, and then a report. One run fails the first time,
# to show how to rerun it. Run these commands in any folder:
#
#   treadle up
#   treadle run sweep.yaml    # prints the job's id, and which run has failed
#   treadle rerun ID          # repeats only that run, and then runs the report
#   treadle down
name: sweep
tasks:
  - name: prepare
    run: rm -f sweep-results/has-failed && mkdir -p sweep-results

  - name: train
    after: [prepare]
    for_each:
      lr: [0.1, 0.03, 0.01, 0.003]
      seed: 1..5
    timeout: 10m
    stdout: sweep-results/lr-${lr}-seed-${seed}.txt
    run: |
      if [ "$lr $seed" = "0.01 3" ] && [ ! -e sweep-results/has-failed ]; then
        touch sweep-results/has-failed
        echo "the loss has diverged" >&2
        exit 1
      fi
      echo "trained with lr $lr and seed $seed"

  - name: report
    after: [train]
    run: echo "$(cat sweep-results/lr-*.txt | wc -l) runs have finished"
