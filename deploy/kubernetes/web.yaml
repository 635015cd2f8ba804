apiVersion: apps/v1
kind: Deployment
metadata:
  name: slapline-web
spec:
  replicas: 2
  selector:
    matchLabels: &labels { app: slapline, role: web }
  template:
    metadata:
      labels: *labels
    spec:
      containers:
        - name: web
          image: slapline:0.4.0
          args: [web, --host, 0.0.0.0]
          env: [{ name: SLAPLINE_BEHIND_TLS, value: "true" }]
          ports: [{ name: http, containerPort: 8000 }]
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 4Gi }
          # Not /healthz: while a service is down, the pages must stay in reach to say so.
          startupProbe: { httpGet: &alive { path: /livez, port: http }, periodSeconds: 2, failureThreshold: 60 }
          readinessProbe: { httpGet: *alive, timeoutSeconds: 5 }
          livenessProbe: { httpGet: *alive, timeoutSeconds: 10, failureThreshold: 12 }
---
apiVersion: v1
kind: Service
metadata:
  name: slapline-web
spec:
  selector: { app: slapline, role: web }
  ports: [{ name: http, port: 80, targetPort: http }]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: slapline
spec:
  tls: [{ hosts: [slapline.example.org], secretName: slapline-tls }]
  rules:
    - host: slapline.example.org
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: { service: { name: slapline-web, port: { name: http } } }
