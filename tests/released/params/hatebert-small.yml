# The whole HateBERT chain on two cores: a small model (two layers of 128) and a stand-in for RAL-E.
# It shows that the chain works. It does not reproduce the paper.
jobs: 2
stages:
  - notebook: 05_hatebert
    name: retrained
    parameters:
      texts: banned-reddit
      model: google/bert_uncased_L-2_H-128_A-2
      epochs: 2
      learning_rate: 3e-4 # a small model needs a higher rate than BERT-base's 5e-5
      batch_size: 32
      max_length: 128
      checkpoint_every: 100
  - notebook: 02_baselines
    parameters:
      method: ce
      epochs: 3 # the paper: 5
      learning_rate: 2e-4 # the paper: 1e-5, for BERT-base
      batch_size: 32
      max_length: 100
      schedule: linear
      train_on_validation: true
      select: last
      evaluate_on: [offenseval, abuseval, hateval]
    grid:
      model: [google/bert_uncased_L-2_H-128_A-2, "stage:retrained"]
      dataset: [offenseval, abuseval, hateval]
      seed: [0, 1, 2, 3, 4]
  - notebook: 06_portability
