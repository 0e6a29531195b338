# Stormfront in ten folds, GAB and REDDIT, with the ARLHAD paper's model and rate but four epochs for ten. For a GPU.
output_dir: outputs/runs/study
jobs: 8
parameters:
  long_texts: cut # as in the papers
  model: google-bert/bert-base-uncased
  epochs: 4
stages:
  - {notebook: 02_baselines, grid: &folds {folds: [10], fold: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}}
  - {notebook: 09_offset, grid: *folds}
  - {notebook: 09_offset, grid: *folds, parameters: {method: offset-off}}
  - {notebook: 03_arlhad, grid: *folds}
  - {notebook: 02_baselines, grid: &others {dataset: [gab, reddit], seed: [0, 1, 2], evaluate_on: [hatecheck]}}
  - {notebook: 09_offset, grid: *others}
  - {notebook: 09_offset, grid: *others, parameters: {method: offset-off}}
  - {notebook: 03_arlhad, grid: *others}
  - {notebook: 02_baselines, grid: *folds, parameters: {method: ldam}}
  - {notebook: 02_baselines, grid: *others, parameters: {method: ldam}}
  - {notebook: 02_baselines, grid: *folds, parameters: {method: rw-mask}}
