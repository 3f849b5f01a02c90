# A sweep as a RayJob (KubeRay 1.6 or later), on workers that scale with the work, into PostgreSQL.
# Build and push the image of cluster/Dockerfile, put its name below, and then:
#
#   kubectl create secret generic randsat-db --from-literal=password="$(openssl rand -hex 16)"
#   kubectl create configmap randsat-sweep --from-file=sweeps/mine.toml
#   kubectl apply -f cluster/kuberay.yaml
#
# If the job fails, fix the cause, run `kubectl delete rayjob randsat`, and apply this file again to resume.
apiVersion: v1
kind: Service
metadata:
  name: randsat-db
spec:
  selector: {app: randsat-db}
  ports:
    - port: 5432
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: randsat-db
spec:
  serviceName: randsat-db
  selector:
    matchLabels: {app: randsat-db}
  template:
    metadata:
      labels: {app: randsat-db}
    spec:
      containers:
        - name: postgresql
          image: postgres:15
          env:
            - {name: POSTGRES_USER, value: randsat}
            - {name: PGDATA, value: /data/postgresql}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: randsat-db, key: password}
          readinessProbe:
            exec:
              command: [pg_isready, --host=127.0.0.1, --username=randsat]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: randsat
spec:
  # The password comes from the head's environment. Anyone with the dashboard can read this line.
  entrypoint: sh -c 'exec randsat run /sweep/*.toml --db postgresql://randsat@randsat-db/randsat'
  shutdownAfterJobFinishes: true
  backoffLimit: 0  # KubeRay would retry every failure, bad input included. Lost workers need no retry.
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}  # keep the head's CPUs for the driver
      template:
        metadata:
          annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
        spec:
          initContainers:
            - name: wait-for-the-database
              image: postgres:15
              command: [sh, -c, "until pg_isready --host=randsat-db; do sleep 2; done"]
          containers:
            - name: head
              image: randsat:0.2.0
              env:
                - name: PGPASSWORD
                  valueFrom:
                    secretKeyRef: {name: randsat-db, key: password}
              resources:
                limits: {cpu: "2", memory: 8Gi}
              volumeMounts:
                - {name: sweep, mountPath: /sweep}
          volumes:
            - name: sweep
              configMap: {name: randsat-sweep}
    workerGroupSpecs:
      - groupName: workers
        replicas: 1
        minReplicas: 0
        maxReplicas: 32
        # Bytes for samples: 85% of the limit below, less the object store. KubeRay would advertise all of it.
        rayStartParams: {memory: "14100000000", object-store-memory: "500000000"}
        template:
          spec:
            containers:
              - name: worker
                image: randsat:0.2.0
                resources:
                  limits: {cpu: "8", memory: 16Gi}
