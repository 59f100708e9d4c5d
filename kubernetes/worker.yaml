apiVersion: apps/v1
kind: Deployment
metadata:
  name: granulo-worker
spec:
  replicas: 2  # at most the events topic's partitions
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  minReadySeconds: 15  # so that settings which a partition refuses stop the update
  selector:
    matchLabels:
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels:
        app.kubernetes.io/component: worker
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60  # for the last checkpoint
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: worker
          image: granulo
          args: [worker, --config, /etc/granulo/granulo.toml]
          envFrom:
            - secretRef:
                name: granulo-secrets  # such as GRANULO_SECURITY__PASSWORD
                optional: true
          ports:
            - name: metrics
              containerPort: 9108
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 10
            failureThreshold: 10  # longer than stall_seconds, after which it exits and says why
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 8Gi}  # granulo.toml says how much its limits need
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: settings, mountPath: /etc/granulo, readOnly: true}
            - {name: temporary, mountPath: /tmp}
      volumes:
        - name: settings
          configMap:
            name: granulo-settings
        - name: temporary
          emptyDir:
            sizeLimit: 256Mi
