# Copy this to /etc/cdi/xsched.yaml, and start containers with --device xsched/domain=gpu.
# It needs what `deploy/set-up-node` and `xsched domain create --group gpu --containers` make.
cdiVersion: 0.5.0
kind: xsched/domain
containerEdits:
  env:
    - XSCHED_DOMAIN=/run/xsched/domain
  mounts:
    - hostPath: /var/lib/xsched
      containerPath: /var/lib/xsched
      options: [bind, ro, nosuid, nodev]
    - hostPath: /var/lib/xsched/ld.so.preload
      containerPath: /etc/ld.so.preload
      options: [bind, ro, nosuid, nodev]
# One device for each domain.
devices:
  - name: gpu
    containerEdits:
      mounts:
        - hostPath: /run/xsched/gpu/domain
          containerPath: /run/xsched/domain
          options: [bind, rw, nosuid, nodev, noexec]
