apiVersion: tenantseal.dev/v1alpha1
kind: SealedSecretGenerator
metadata:
  name: db
  namespace: red-dev
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tenantseal}
scope: namespace-wide
files:
- password=password.sealed
template:
  immutable: true
  data:
    url: postgres://app:{{ .password | urlquery }}@db/app
