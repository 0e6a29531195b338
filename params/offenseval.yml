# The HateBERT paper's BERT on OffensEval, for which it prints 0.803: its settings, but two epochs of its five.
output_dir: outputs/runs/study
parameters:
  dataset: offenseval
  method: ce
  model: google-bert/bert-base-uncased
  epochs: 2
  learning_rate: 1e-5
  batch_size: 32
  max_length: 100
  schedule: linear
  train_on_validation: true
  select: last
stages:
  - notebook: 02_baselines
