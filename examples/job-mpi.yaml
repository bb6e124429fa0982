# An all-reduce over three pods. The image needs Open MPI, mpi4py and OpenSSH's server.
#
#   kubectl apply -f examples/job-mpi.yaml
#   kubectl logs -f mpi-master-0
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mpi
spec:
  plugins:
    mpi: []
  tasks:
    - name: master
      replicas: 1
      dependsOn:
        name: [worker]
      policies:
        - event: TaskCompleted
          action: CompleteJob
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: main
              image: your-registry/mpi
              command:
                - sh
                - -c
                - mpiexec --allow-run-as-root --bind-to none --host "localhost,$MPI_HOST" python3 -c "$0"
                - |
                  import socket
                  from mpi4py.MPI import COMM_WORLD as world
                  print(f"{socket.gethostname()} has the sum {world.allreduce(world.rank + 1)}")
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: main
              image: your-registry/mpi
              command: [sh, -c, mkdir -p /run/sshd && exec /usr/sbin/sshd -D]
              readinessProbe:
                tcpSocket: {port: 22}
                periodSeconds: 1
