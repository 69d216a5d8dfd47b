"""From a KubeSchedulerConfiguration to the profiles that it defines."""
