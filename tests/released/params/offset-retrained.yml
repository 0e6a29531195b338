# Does retraining help our method? A small model (two layers of 128) on Stormfront, before and after.
output_dir: outputs/runs/study
jobs: 2
stages:
  - notebook: 05_hatebert # its defaults, which are those of hatebert-small.yml
    name: retrained
  - notebook: 09_offset
    parameters:
      dataset: stormfront
    grid:
      model: [google/bert_uncased_L-2_H-128_A-2, "stage:retrained"]
      seed: [0, 1, 2, 3, 4]
