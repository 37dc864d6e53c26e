# The sample application: a Deployment behind a Service, a StatefulSet with a volume, and a client of both.
apiVersion: v1
kind: Namespace
metadata: {name: sample}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: sample}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: web
        image: lab.invalid/workload:1
        args: [serve, /tmp]
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 3}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: sample}
spec: {selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: db}
spec:
  capacity: {storage: 1Mi}
  accessModes: [ReadWriteOnce]
  claimRef: {namespace: sample, name: data-db-0}
  hostPath: {path: /var/lib/db, type: DirectoryOrCreate}
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-0]}]}]}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: sample}
spec:
  serviceName: db
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
      - name: db
        image: lab.invalid/workload:1
        args: [serve, /data]
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 3}
        volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}
---
apiVersion: v1
kind: Service
metadata: {name: db, namespace: sample}
spec: {clusterIP: None, selector: {app: db}, ports: [{port: 8080}]}
---
# The client is on a master, so that its requests cross from one node to another.
apiVersion: apps/v1
kind: Deployment
metadata: {name: client, namespace: sample}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      terminationGracePeriodSeconds: 1
      nodeSelector: {kubernetes.io/hostname: master-0}
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      containers:
      - name: client
        image: lab.invalid/workload:1
        args: [poll, "http://web.sample.svc.cluster.local./", "http://db-0.db.sample.svc.cluster.local.:8080/"]
