// The clusters that the restart benchmark compares.

export const SET_UPS = {
  none: 'No webhooks',
  exempt: 'System namespaces exempt',
  blackstart: 'Blackstart',
  host: 'Blackstart, host network',
} as const;

/** How the API server calls a webhook's Service. */
export const DIALLING = { endpoints: 'Endpoints', dropped: 'ClusterIPs, dropped' } as const;

export interface Variant {
  setUp: keyof typeof SET_UPS;
  dialling: keyof typeof DIALLING;
}

/** How long a morning waits for its tenants. */
export const TENANTS_LIMIT_SECONDS = 120;
