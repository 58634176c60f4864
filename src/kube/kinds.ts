const CLUSTER_SCOPED = new Set(
  `namespaces nodes persistentvolumes clusterroles clusterrolebindings customresourcedefinitions apiservices
  certificatesigningrequests priorityclasses storageclasses csinodes csidrivers volumeattachments ingressclasses
  runtimeclasses ipaddresses servicecidrs flowschemas prioritylevelconfigurations tokenreviews subjectaccessreviews
  selfsubjectreviews selfsubjectaccessreviews selfsubjectrulesreviews validatingwebhookconfigurations
  mutatingwebhookconfigurations validatingadmissionpolicies validatingadmissionpolicybindings`.split(/\s+/),
);

/** Knows the built-in resources only. */
export function isClusterScoped(resource: string): boolean {
  return CLUSTER_SCOPED.has(resource);
}
