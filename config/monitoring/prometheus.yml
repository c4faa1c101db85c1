# For compose.yaml. The alert rules expect the job to be called cellsync.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: cellsync
    dns_sd_configs:
      - { names: [cellsync], type: A, port: 9464 }
