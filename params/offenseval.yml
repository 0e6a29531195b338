# The HateBERT paper's BERT on OffensEval, for which it prints 0.803, with its own settings. For a GPU.
output_dir: outputs/runs/study
jobs: 4
parameters:
  long_texts: cut # as in the papers
  dataset: offenseval
  method: ce
  model: google-bert/bert-base-uncased
  epochs: 5
  learning_rate: 1e-5
  batch_size: 32
  max_length: 100
  schedule: linear
  train_on_validation: true
  select: last
  evaluate_on: [abuseval, hateval]
grid:
  seed: [0, 1, 2, 3, 4]
stages:
  - notebook: 02_baselines
