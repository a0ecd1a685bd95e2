# Runs a stamped agent under the `restricted` pod security standard. See docs/deploying.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sandbox-load
data:
  config.toml: |
    signers = "allowed_signers"
  # Add a line for each release key: NAME ssh-ed25519 KEY. Until then, nothing runs.
  allowed_signers: |
    # Keys that may sign agents.
---
apiVersion: batch/v1
kind: Job
metadata:
  name: agent
spec:
  backoffLimit: 2
  # The loader exits 125 when it refuses, and would refuse again.
  podFailurePolicy:
    rules:
      - action: FailJob
        onExitCodes:
          operator: In
          values: [125]
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: registry.example.com/agent:1
          command: [/usr/bin/sandbox-load, /usr/local/bin/agent]
          workingDir: /work
          env:
            # The loader holds the key. The agent gets a stand-in.
            - name: API_KEY
              valueFrom:
                secretKeyRef:
                  name: agent
                  key: api-key
            - name: HOME
              value: /nonexistent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # A pod cannot make cgroups, so the memory limit belongs here and not in the policy.
          resources:
            limits:
              memory: 4Gi
          volumeMounts:
            - name: work
              mountPath: /work
            - name: tmp
              mountPath: /tmp
            - name: host-configuration
              mountPath: /etc/sandbox-load
              readOnly: true
      volumes:
        - name: work
          emptyDir: {}
        - name: tmp
          emptyDir: {}
        - name: host-configuration
          configMap:
            name: sandbox-load
