# Table 2 of the ARLHAD paper with its own settings: 105 runs, for a GPU box.
# GAB and REDDIT are the paper's only with the two larger files that docs/data.md names.
parameters:
  long_texts: cut # as in the papers
  model: google-bert/bert-base-uncased
  epochs: 10
  batch_size: 64
  learning_rate: 2e-5
grid:
  dataset: [gab, stormfront, reddit]
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 02_baselines
    grid:
      method: [rw, rw-mask, rw-remove, ldam, ldam-mask, ldam-remove]
  - notebook: 03_arlhad
# Read by --slurm alone. Add your partition, account or constraint.
slurm:
  time: 240 # minutes for each run
  gres: gpu:1
  cpus_per_task: 4
  mem: 16G
