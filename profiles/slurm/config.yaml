# snakemake --workflow-profile profiles/slurm
# Memory, time and GPUs are declared by each rule. Add device=cuda to the config to ask for GPUs,
# and --default-resources slurm_account=... slurm_partition=... if your cluster needs them.
executor: slurm
jobs: 200
local-cores: 1
scheduler: greedy
latency-wait: 60
rerun-incomplete: true
nolock: true
force-use-threads: true
quiet: [host, reason]
