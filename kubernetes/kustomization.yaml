# Workers beside a Kafka that you already have. docs/how-to/deploy.md says how to use it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - metrics.yaml

labels:
  - pairs:
      app.kubernetes.io/name: granulo
    includeSelectors: true

# The name gets a hash of the contents, so a change of settings rolls the workers.
configMapGenerator:
  - name: granulo-settings
    files:
      - granulo.toml

images:
  - name: granulo
    newName: registry.example.com/granulo
    newTag: latest
