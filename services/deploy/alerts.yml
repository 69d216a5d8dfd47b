# They need the label `service` on every target, as prometheus.yml sets it. docs/operations.md says what to do.
groups:
  - name: asched
    rules:
      - alert: AschedServiceDown
        expr: >
          absent(asched_active{service="intake"} == 1) or absent(asched_active{service="nodes"} == 1)
          or absent(asched_active{service="queue"} == 1) or absent(asched_active{service="worker"} == 1)
          or absent(asched_active{service="binder"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "One of asched's services has no active process."}

      - alert: AschedStalled
        expr: sum(scheduler_pending_pods{queue="active"}) > 0 and sum(rate(asched_proposed_total[2m])) == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Pods are ready for an attempt, and the binder gets no proposal."}

      - alert: AschedLogSilent
        expr: max(changes(asched_log_position[2m])) == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "Not even idle entries reach LOG: NATS is away or cannot store."}

      - alert: AschedLogFilling
        expr: max(asched_log_fill_ratio) > 0.7
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "LOG is {{ $value | humanizePercentage }} full, and input pauses at 80%."}

      - alert: AschedInboxClosed
        expr: max(asched_inbox_closed) == 1
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "New pods are refused because too many are pending."}

      - alert: AschedDecisionsUnpublished
        expr: (asched_unpublished_decisions and asched_active == 1) > 1000
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} committed decisions have not reached their nodes."}

      - alert: AschedConfigurationMismatch
        expr: sum(increase(asched_configuration_mismatches_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A worker and the binder have different configuration files."}

      - alert: AschedAttemptsFailing
        expr: sum(increase(scheduler_schedule_attempts_total{result="error"}[10m])) > 0
        labels: {severity: warning}
        annotations: {summary: "Attempts end in an error. The worker's log names the pod and the cause."}

      - alert: AschedConflicts
        expr: sum(rate(asched_conflicts_total[5m])) / sum(rate(asched_proposed_total[5m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "The binder refuses {{ $value | humanizePercentage }} of what workers propose."}

      - alert: AschedRestarting
        expr: increase(asched_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.service }} at {{ $labels.instance }} keeps losing its lease or its place."}

      - alert: AschedNodesSilent
        expr: max(asched_silent_nodes) > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} nodes have stopped sending heartbeats."}
