- id: tenantseal-lint
  name: tenantseal lint
  description: Finds plaintext Secrets, and SealedSecrets that will not open. Builds tenantseal with cargo.
  entry: tenantseal lint
  args: [--filename]
  language: rust
  files: (?i)\.(ya?ml|json)$
  require_serial: true

- id: tenantseal-lint-system
  name: tenantseal lint
  description: The same, with the tenantseal that is on your PATH.
  entry: tenantseal lint
  args: [--filename]
  language: system
  files: (?i)\.(ya?ml|json)$
  require_serial: true
