# Needs a secret named "slapline" with the URLs of Postgres, Redis and S3. See docs/deployment.md.
resources:
  - migrate.yaml
  - web.yaml
  - workers.yaml
  # Take out what the cluster cannot serve.
  - gpu-workers.yaml
  - autoscaling.yaml
patches:
  - path: pod.yaml
    target: { kind: Deployment|Job }
