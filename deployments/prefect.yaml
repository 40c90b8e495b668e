# Deployments for a team's own Prefect server. The workers need tvmflow installed; no code is pulled.
#
#   prefect work-pool create tvmflow --type process
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool tvmflow --limit 1
name: tvmflow
pull: []

definitions:
  work_pool: &pool
    name: tvmflow
    job_variables:
      command: python -m tvmflow.flows.engine

deployments:
  - name: optimize
    entrypoint: tvmflow.flows.optimize.optimize
    work_pool: *pool
    # The job checks itself, and takes more spellings than its schema does, such as a budget of 10m.
    enforce_parameter_schema: false

  - name: retune
    entrypoint: tvmflow.flows.retune.retune
    work_pool: *pool
    enforce_parameter_schema: false
    schedules:
      - cron: "0 3 * * *"
        timezone: UTC
    # Set no concurrency limit: a reboot can leave its slot taken. The flow itself drops a scheduled run
    # that falls due while the last one goes on, and other retunes of one model wait for each other.
    # The keys of a job file. Copy this deployment, under another name, for each job.
    parameters:
      job:
        name: minilm
        model: hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx
        dim: {batch_size: [1], sequence_length: [128]}
        threads: 1
        budget: 10m
