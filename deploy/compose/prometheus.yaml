global:
  scrape_interval: 5s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  # Docker's DNS gives an address for each replica that runs, so scaling needs no change here.
  - job_name: usher
    dns_sd_configs:
      - {names: [ingest, admission, visibility, queue-sync], type: A, port: 8080, refresh_interval: 5s}
    relabel_configs:
      - {source_labels: [__meta_dns_name], target_label: job, replacement: usher-$1}
