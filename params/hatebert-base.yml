# The HateBERT paper's model and fine-tuning, but retrained on a stand-in for RAL-E that is about a seventieth of it.
jobs: 6
stages:
  - notebook: 05_hatebert
    name: retrained
    parameters:
      texts: banned-reddit
      model: google-bert/bert-base-uncased
      epochs: 3
      learning_rate: 5e-5
      batch_size: 32
      max_length: 128
      checkpoint_every: 1000
  - notebook: 02_baselines
    parameters:
      method: ce
      epochs: 5
      learning_rate: 1e-5
      batch_size: 32
      max_length: 100
      long_texts: cut
      schedule: linear
      train_on_validation: true
      select: last
      evaluate_on: [offenseval, abuseval, hateval]
    grid:
      seed: [0, 1, 2]
      model: [google-bert/bert-base-uncased, "stage:retrained"]
      dataset: [offenseval, abuseval, hateval]
  - notebook: 06_portability
