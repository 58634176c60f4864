apiVersion: v1
kind: Namespace
metadata:
  name: blackstart
  labels:
    # The baseline level forbids host networking.
    pod-security.kubernetes.io/enforce: privileged
