# Needs KEDA. A queue's depth is in Postgres; Redis holds only a few wake-up calls.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: slapline-segment
spec:
  scaleTargetRef: { name: slapline-segment }
  minReplicaCount: 1
  maxReplicaCount: 32
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: SLAPLINE_DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE queue = 'segment' AND state IN ('queued', 'running') AND due_at <= now()
        targetQueryValue: "20"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: slapline-ingest
spec:
  scaleTargetRef: { name: slapline-ingest }
  minReplicaCount: 1
  maxReplicaCount: 4
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: SLAPLINE_DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE queue = 'ingest' AND state IN ('queued', 'running') AND due_at <= now()
        targetQueryValue: "20"
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: slapline-train-gpu
spec:
  scaleTargetRef: { name: slapline-train-gpu }
  minReplicaCount: 0
  maxReplicaCount: 2
  triggers:
    - type: postgresql
      metadata:
        connectionFromEnv: SLAPLINE_DATABASE_URL
        query: SELECT count(*) FROM jobs WHERE queue IN ('train', 'evaluate') AND state IN ('queued', 'running') AND due_at <= now()
        targetQueryValue: "1"
