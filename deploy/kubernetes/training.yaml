apiVersion: batch/v1
kind: CronJob
metadata:
  name: feedmix-train
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0 # a model that the gate refused would only be refused again
      template:
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
            seccompProfile: { type: RuntimeDefault }
          containers:
            - name: train
              image: feedmix
              args: [train, /tables/table.parquet, --store, $(FEEDMIX_STORE), --promote]
              envFrom:
                - configMapRef: { name: feedmix }
                - secretRef: { name: feedmix }
              resources:
                requests: { cpu: "2", memory: 4Gi }
                limits: { memory: 6Gi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: tables, mountPath: /tables, readOnly: true }
                - { name: data, mountPath: /opt/data }
                - { name: tmp, mountPath: /tmp }
          volumes:
            - name: tables # yours: where `feedmix prepare` leaves the table
              persistentVolumeClaim: { claimName: feedmix-tables, readOnly: true }
            - { name: data, emptyDir: {} }
            - { name: tmp, emptyDir: {} }
