# Workers need no probe: one that hangs ends itself, and is started again.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-scheduler
spec:
  selector:
    matchLabels: { app: slapline, role: scheduler }
  template:
    metadata:
      labels: { app: slapline, role: scheduler }
    spec:
      containers:
        - name: scheduler
          image: slapline:0.4.0
          args: [scheduler]
          resources: { requests: { cpu: 100m, memory: 256Mi }, limits: { memory: 1Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-ingest
spec:
  selector:
    matchLabels: { app: slapline, role: ingest }
  template:
    metadata:
      labels: { app: slapline, role: ingest }
    spec:
      containers:
        - name: ingest
          image: slapline:0.4.0
          args: [worker, ingest]
          resources: { requests: { cpu: 500m, memory: 512Mi }, limits: { memory: 4Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-segment
spec:
  selector:
    matchLabels: { app: slapline, role: segment }
  template:
    metadata:
      labels: { app: slapline, role: segment }
    spec:
      containers:
        - name: segment
          image: slapline:0.4.0
          args: [worker, segment]
          resources: { requests: { cpu: 1, memory: 512Mi }, limits: { memory: 4Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-chores
spec:
  selector:
    matchLabels: { app: slapline, role: chores }
  template:
    metadata:
      labels: { app: slapline, role: chores }
    spec:
      containers:
        - name: chores
          image: slapline:0.4.0
          args: [worker, chores]
          resources: { requests: { cpu: 250m, memory: 512Mi }, limits: { memory: 4Gi } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-evaluate
spec:
  selector:
    matchLabels: { app: slapline, role: evaluate }
  template:
    metadata:
      labels: { app: slapline, role: evaluate }
    spec:
      containers:
        - name: evaluate
          image: slapline:0.4.0
          args: [worker, evaluate]
          resources: { requests: { cpu: 250m, memory: 512Mi }, limits: { memory: 4Gi } }
