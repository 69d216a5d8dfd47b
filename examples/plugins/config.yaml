apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
  - plugins:
      multiPoint:
        enabled:
          - name: Dedicated
          - {name: MeasuredLoad, weight: 5}
    pluginConfig:
      - name: MeasuredLoad
        args:
          resources: [cpu, memory]
          assumedLoad: 0.5
