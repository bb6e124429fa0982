# torch.distributed on three pods. If one is lost, all start again. The image needs PyTorch.
#
#   kubectl apply -f examples/job-pytorch.yaml
#   kubectl logs -f torch-master-0
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: torch
spec:
  plugins:
    pytorch: []
  policies:
    - events: [PodEvicted, PodFailed]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      template: &pod
        spec:
          restartPolicy: Never
          terminationGracePeriodSeconds: 1
          containers:
            - name: main
              image: your-registry/torch
              command:
                - python3
                - -c
                - |
                  import torch, torch.distributed as world
                  world.init_process_group("gloo")
                  total = torch.tensor(world.get_rank() + 1)
                  world.all_reduce(total)
                  print("the sum is", total.item())
                  world.barrier()
    - name: worker
      replicas: 2
      template: *pod
