---
# Prometheus rules for the metrics of gpusec.hardening. See docs/telemetry.md.
groups:
  - name: gpusec
    rules:
      # A GPU in MIG mode gives no utilisation, so its power stands in.
      - record: gpu:gpusec_load:ratio
        expr: gpusec_gpu_utilization_ratio or (gpusec_gpu_power_watts / gpusec_gpu_power_limit_watts - 0.25) / 0.75
      - record: instance:gpusec_load:ratio
        expr: clamp_min(avg without (gpu) (gpu:gpusec_load:ratio), 0)
      - record: instance:gpusec_login_attempts:increase10m
        expr: >-
          sum without (account) (increase(gpusec_logins_total{account!="service"}[10m]))
          + increase(gpusec_login_failures_total[10m])

      - alert: GpuBusyUnaccounted
        expr: >-
          gpu:gpusec_load:ratio > 0.2 and on (instance, gpu) (
            gpusec_gpu_holders{kind="unknown"} or (gpusec_gpu_up unless on (instance, gpu) gpusec_gpu_holders)
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.instance }} is busy with work that no job or known user accounts for

      - alert: LoginSurgeWithGpuSpike
        expr: >-
          instance:gpusec_login_attempts:increase10m > 20
          unless instance:gpusec_login_attempts:increase10m
            < 3 * avg_over_time(instance:gpusec_login_attempts:increase10m[1d] offset 30m)
          and max without (gpu) (gpu:gpusec_load:ratio - min_over_time(gpu:gpusec_load:ratio[20m])) > 0.5
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Logins to {{ $labels.instance }} have surged, and a GPU's load has leapt

      - alert: BreakGlassLogin
        expr: time() - gpusec_last_login_timestamp_seconds{account="break_glass"} < 1800
        labels: {severity: critical}
        annotations:
          summary: The break-glass account has logged in to {{ $labels.instance }}

      - alert: LoginOutsideRoster
        expr: time() - gpusec_last_login_timestamp_seconds{account="unlisted"} < 1800
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.user }}, who is not in the roster, has logged in to {{ $labels.instance }}"

      # A version is there, and another one was within a day. So a reboot between the two hides nothing.
      - alert: GpuFirmwareOrDriverChanged
        expr: >-
          gpusec_gpu_firmware_info
          and on (instance, gpu, component) (last_over_time(gpusec_gpu_firmware_info[1d]) unless gpusec_gpu_firmware_info)
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.component }} of GPU {{ $labels.gpu }} on {{ $labels.instance }} is now {{ $labels.version }}

      - alert: GpuLost
        expr: gpusec_gpu_up == 0 or gpusec_gpus < max_over_time(gpusec_gpus[1d])
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A GPU of {{ $labels.instance }} does not answer, or has left the bus

      - alert: GpuEccBurst
        expr: >-
          increase(gpusec_gpu_ecc_errors_total{kind="uncorrected"}[15m]) > 0
          or increase(gpusec_gpu_ecc_errors_total{kind="corrected"}[15m]) > 100
        labels: {severity: warning}
        annotations:
          summary: GPU {{ $labels.gpu }} of {{ $labels.instance }} has new {{ $labels.kind }} memory errors

      # Not 13, 31, 43 and their like, which a job's own bugs raise.
      - alert: GpuDriverFault
        expr: >-
          time() - gpusec_gpu_last_driver_error_timestamp_seconds{
            code=~"48|61|62|64|79|92|94|95|110|119|120|140|143|151|166|169|170|171|172|reset"
          } < 1800
        labels: {severity: warning}
        annotations:
          summary: The driver reports error {{ $labels.code }} for GPU {{ $labels.gpu }} of {{ $labels.instance }}

      - alert: GpuTelemetrySilent
        expr: >-
          time() - max_over_time(gpusec_telemetry_last_run_timestamp_seconds[1d]) > 600
          or max_over_time(up{job="gpusec"}[10m]) == 0
          or max_over_time(gpusec_telemetry_source_up[10m]) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} gives no fresh metrics, or only some"

  # A week of samples for each host, so less often.
  - name: gpusec-history
    interval: 4m
    rules:
      - record: instance:gpusec_load:avg1h
        expr: avg_over_time(instance:gpusec_load:ratio[1h])
      - alert: GpuUseDepartsFromHistory
        expr: >-
          instance:gpusec_load:avg1h - quantile_over_time(0.95, instance:gpusec_load:avg1h[7d] offset 3h) > 0.3
          and last_over_time(instance:gpusec_load:avg1h[4d] offset 3d)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The GPUs of {{ $labels.instance }} are far busier than in its busiest hours of the past week
