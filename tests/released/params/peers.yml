# ARLHAD's controls and four other methods on Stormfront, with MiniLM and one seed.
output_dir: outputs/runs/study # shared with offset.yml, which has RW and ARLHAD
jobs: 2
parameters:
  dataset: stormfront
  evaluate_on: gab,reddit,hatecheck,appended
stages:
  - notebook: 08_peers
    grid:
      method: [arlhad-shuffled, arlhad-ce, ldam-weighted, ear]
  # These two get the training that suits our own method, and three values of their main setting.
  - notebook: 08_peers
    parameters: {method: jtt, frozen_layers: 3, learning_rate: 2.5e-4, average: true}
    grid:
      upweight: [3, 6, 20]
  - notebook: 08_peers
    parameters: {method: groupdro, frozen_layers: 3, learning_rate: 2.5e-4, average: true}
    grid:
      step: [0.001, 0.01, 0.1]
  - notebook: 08_peers
    parameters: {method: tfidf}
    grid:
      c: [1, 3, 10]
