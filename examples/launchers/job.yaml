# Four ranks as a Kubernetes Indexed Job. Put in your image and command, then:
#
#     kubectl create secret generic covey --from-literal=key="$(openssl rand -hex 32)"
#     kubectl apply -f examples/launchers/job.yaml

# Gives pod N the name train-N.train, without waiting for it to be ready.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed # JOB_COMPLETION_INDEX is then the rank
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      containers:
        - name: rank
          image: your-image
          command: ["covey", "bench"]
          env:
            - {name: COVEY_SIZE, value: "4"}
            - {name: COVEY_SEED, value: "train-0.train:7420"}
            - {name: COVEY_TIMEOUT, value: "10m"} # pods may be slow to start
            - name: COVEY_KEY
              valueFrom:
                secretKeyRef: {name: covey, key: key}
