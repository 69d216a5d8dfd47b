# asched beside the default scheduler. docs/kubernetes.md says how to install it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: asched-system

images:
  # Built from services/deploy/Dockerfile. Name your own copy here, or in an overlay.
  - name: asched
    newTag: 0.1.0

labels:
  - pairs: {app.kubernetes.io/name: asched}
    includeSelectors: true

resources:
  - namespace.yaml
  - priority.yaml
  - queue-crd.yaml
  - rbac.yaml
  - nats.yaml
  - services.yaml

patches:
  - path: every-service.yaml
    target: {kind: Deployment}

configMapGenerator:
  - name: asched-configuration
    files: [configuration.yaml]
  - name: asched-nats
    files: [nats.conf, start-nats.sh]
