global:
  scrape_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: asched
    # Compose's DNS answers with one address per replica, so scaling needs no change here.
    dns_sd_configs:
      - names: [intake, nodes, queue, worker, binder, controller, dashboard]
        type: A
        port: 9100
        refresh_interval: 5s
    relabel_configs:
      - source_labels: [__meta_dns_name]
        target_label: service
