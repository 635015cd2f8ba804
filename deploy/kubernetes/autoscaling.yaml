# Needs KEDA. A queue's depth is in Postgres; Redis holds only a few wake-up calls. Each query counts the jobs that are
# due or running and that its workers can take. Written so, it uses the small indexes of unfinished jobs.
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
        query: >-
          SELECT count(*) FROM jobs WHERE (state = 'queued' AND due_at <= now() OR lease IS NOT NULL)
          AND queue = 'segment' AND needs <@ '["nbis"]'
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
        query: >-
          SELECT count(*) FROM jobs WHERE (state = 'queued' AND due_at <= now() OR lease IS NOT NULL)
          AND queue = 'ingest'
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
        query: >-
          SELECT count(*) FROM jobs WHERE (state = 'queued' AND due_at <= now() OR lease IS NOT NULL)
          AND (queue = 'train' OR queue = 'evaluate' AND needs = '["detectron2"]')
        targetQueryValue: "1"
