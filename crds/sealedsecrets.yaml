# The SealedSecret CRD.
# Written by scripts/generate; do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sealedsecrets.bitnami.com
spec:
  group: bitnami.com
  scope: Namespaced
  names:
    kind: SealedSecret
    listKind: SealedSecretList
    plural: sealedsecrets
    singular: sealedsecret
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Status
      type: string
      jsonPath: .status.conditions[0].message
      priority: 0
    - name: Synced
      type: string
      jsonPath: .status.conditions[0].status
      priority: 0
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Reason
      type: string
      jsonPath: .status.conditions[0].reason
      priority: 1
    schema:
      openAPIV3Schema:
        description: A Secret whose values only its controller can decrypt.
        type: object
        required:
        - spec
        properties:
          spec:
            type: object
            properties:
              template:
                type: object
                properties:
                  metadata:
                    type: object
                    properties:
                      name:
                        type: string
                        description: The name at the time of sealing. The Secret takes the SealedSecret's name.
                      namespace:
                        type: string
                        description: The namespace at the time of sealing. The Secret takes the SealedSecret's namespace.
                      labels:
                        type: object
                        additionalProperties:
                          type: string
                        description: The Secret's labels.
                      annotations:
                        type: object
                        additionalProperties:
                          type: string
                        description: The Secret's annotations.
                      finalizers:
                        type: array
                        items:
                          type: string
                    x-kubernetes-preserve-unknown-fields: true
                    nullable: true
                  type:
                    type: string
                    description: The Secret's type.
                  immutable:
                    type: boolean
                    description: Whether the Secret is immutable.
                  data:
                    type: object
                    additionalProperties:
                      type: string
                    description: More items, each a Go template over the decrypted ones.
                    nullable: true
                description: All of the Secret that is not sealed.
              data:
                type: string
                description: "Deprecated: a whole Secret, sealed as one value."
                format: byte
              encryptedData:
                type: object
                additionalProperties:
                  type: string
                description: Each item's sealed value, in base64.
            required:
            - encryptedData
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
                format: int64
                description: The generation that the conditions describe; -1 until a controller has looked.
                default: -1
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      description: Synced, Ready, Stalled, Receipt, Copied or CopyReceipt.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    message:
                      description: The cause and its fix, for people.
                      type: string
                    lastUpdateTime:
                      type: string
                      format: date-time
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
            default: {}
