# Alert rules for the metrics of `xsched serve`. They need a scrape at least once a minute.
groups:
  - name: xsched
    rules:
      # Percentiles are within 5%. They outlast the last step by minutes, so the process must still be ending steps.
      - alert: XschedTargetMissed
        expr: |
          xsched_step_p99_seconds > 1.05 * xsched_latency_bound_seconds
            and xsched_recent_steps >= 100
            and rate(xsched_step_seconds_count[3m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} misses its latency target"
          description: "Run `xsched why {{ $labels.job_id }}` on its machine to see what slows it."

      # A device's id comes from its UUID, so this outlasts processes, and restarts of the server.
      - record: device:xsched_level_3_worked:max
        expr: max by (device) (xsched_level_3_state{level_3_state=~"works|lost"})

      # A refusal counts only on a card where level 3 has worked, as after a change of driver.
      - alert: XschedLevelLost
        expr: |
          max by (instance, node, device, user, job_name, job_id) (xsched_level_3_state{level_3_state=~"lost|refused"}) == 1
            and on (device) max_over_time(device:xsched_level_3_worked:max[7d]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} has lost level 3, so its running kernels cannot be preempted"
          description: "Its standard error says why. Run `xsched doctor` on its machine, and restart the job."

      # Time in a pause or under a cap has other causes. A job that runs in a server's slack may have no device time
      # of its own, so a device on which slack is given starves nobody. Beneath an endless kernel a job still gets about 1%.
      - alert: XschedJobStarved
        expr: |
          (
            sum by (instance, node, device, user, job_name, job_id) (rate(xsched_waited_seconds_total{cause=~"job|others"}[5m])) > 0.5
              unless on (instance, device) sum by (instance, device) (rate(xsched_slack_given_seconds_total[5m])) > 0.01
            or max by (instance, node, device, user, job_name, job_id) (xsched_swap_state{swap_state="waiting"}) == 1
          )
            and sum by (instance, node, device, user, job_name, job_id) (rate(xsched_device_seconds_total[5m])) < 0.02
            unless on (instance, device, job_id) min by (instance, device, job_id) (xsched_state{state="paused"}) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job_name }} waits for other jobs, and gets almost none of its device"
          description: "Run `xsched why {{ $labels.job_id }}` on its machine to see for whom it waits."
