apiVersion: v2
name: blackstart
description: An admission webhook safety proxy that keeps a restarted cluster from deadlocking on its policy engine
type: application
version: 0.1.0
appVersion: 0.1.0
# ValidatingAdmissionPolicy and matchConditions are both stable from here on.
kubeVersion: ">=1.30.0-0"
