# They need the label `service` on every target, as prometheus.yml sets it. docs/operations.md says what to do.
# A metric that Kubernetes exports too is joined with asched_active, which only asched's targets have.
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
        expr: >
          sum(scheduler_pending_pods{queue="active"} and on (job, instance) asched_active) > 0
          and sum(rate(asched_proposed_total[2m])) == 0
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
        expr: >
          sum(increase(scheduler_schedule_attempts_total{result="error"}[10m]) and on (job, instance) asched_active) > 0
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

      # A bridge is optional, so this asks whether there was one in the last week.
      - alert: AschedBridgeDown
        expr: >
          count(last_over_time(asched_active{service="bridge"}[1w])) unless max(asched_active{service="bridge"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "No bridge is active, so no pod is bound in Kubernetes."}

      - alert: AschedBridgeRequestsFailing
        expr: >
          sum(rate(rest_client_requests_total{code=~"<error>|401|403|429|5.."}[5m]) and on (job, instance) asched_active)
          / sum(rate(rest_client_requests_total[5m]) and on (job, instance) asched_active) > 0.25
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The API server fails or refuses over a quarter of the bridge's requests."}

      - alert: AschedBridgeBacklog
        expr: sum(asched_bridge_backlog) > 1000
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} pods wait for the bridge to write to Kubernetes."}

      - alert: AschedBridgeReleasing
        expr: sum(increase(asched_bridge_binds_total{result="released"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Bindings keep failing in Kubernetes. The bridge's log names the pods."}

      # The first list can come before the first scrape, so a new series above 0 counts too.
      - alert: AschedBridgeUnreadable
        expr: >
          sum by (kind) (
            increase(asched_bridge_unreadable_total[1h]) > 0
            or (asched_bridge_unreadable_total > 0 unless asched_bridge_unreadable_total offset 1h)
          )
        labels: {severity: warning}
        annotations: {summary: "asched cannot read a {{ $labels.kind }}. The bridge's log names it."}
