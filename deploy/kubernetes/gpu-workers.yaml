# Recreate, because a rolling update would wait for ever for a spare GPU.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-segment-gpu
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: slapline, role: segment-gpu }
  template:
    metadata:
      labels: { app: slapline, role: segment-gpu }
    spec:
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: segment-gpu
          image: slapline:0.4.0-cuda
          args: [worker, segment, --processes, "4"] # one for each core
          resources: { requests: { cpu: 4, memory: 8Gi }, limits: { nvidia.com/gpu: 1 } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-train-gpu
spec:
  strategy: { type: Recreate }
  selector:
    matchLabels: { app: slapline, role: train-gpu }
  template:
    metadata:
      labels: { app: slapline, role: train-gpu }
    spec:
      tolerations: [{ key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }]
      containers:
        - name: train-gpu
          image: slapline:0.4.0-cuda
          args: [worker, train, evaluate]
          resources: { requests: { cpu: 8, memory: 16Gi }, limits: { nvidia.com/gpu: 1 } }
