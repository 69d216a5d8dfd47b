# Every service reads this file. With no `profiles` it has the built-in ones: see docs/configuration.md.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  # A pod takes two requests: its binding and its event.
  qps: 200
  burst: 400
