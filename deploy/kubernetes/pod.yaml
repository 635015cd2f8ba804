# What the pods of all roles have in common.
- op: add
  path: /spec/template/spec/securityContext
  value: { runAsNonRoot: true, seccompProfile: { type: RuntimeDefault } }
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
# They would add variables that start with SLAPLINE_.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false
- op: add
  path: /spec/template/spec/terminationGracePeriodSeconds
  value: 60
- op: add
  path: /spec/template/spec/volumes
  value: [{ name: scratch, emptyDir: {} }, { name: memory, emptyDir: { medium: Memory } }]
- op: add
  path: /spec/template/spec/containers/0/volumeMounts
  value: [{ name: scratch, mountPath: /tmp }, { name: memory, mountPath: /dev/shm }]
- op: add
  path: /spec/template/spec/containers/0/envFrom
  value: [{ secretRef: { name: slapline } }]
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
