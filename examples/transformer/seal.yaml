apiVersion: tenantseal.dev/v1alpha1
kind: SealedSecretTransformer
metadata:
  name: seal
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tenantseal}
scope: namespace-wide
---
# Fails the build if a Secret is left, as when Kustomize skips the function.
apiVersion: builtin
kind: PatchTransformer
metadata:
  name: refuse-plaintext
target:
  version: v1
  kind: Secret
  annotationSelector: config.kubernetes.io/local-config!=true
patch: |
  - op: remove
    path: /NOT-SEALED-run-kustomize-build-with--enable-exec
