apiVersion: batch/v1
kind: Job
metadata:
  name: slapline-migrate
spec:
  # A job cannot be changed, so the old one must be gone before an upgrade applies the next.
  ttlSecondsAfterFinished: 600
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: migrate
          image: slapline:0.4.0
          args: [migrate]
          env:
            # Where this secret exists, its role owns the tables. See "Guarding the audit log" in docs/operations.md.
            - name: SLAPLINE_DATABASE_OWNER_URL
              valueFrom: { secretKeyRef: { name: slapline-owner, key: SLAPLINE_DATABASE_URL, optional: true } }
