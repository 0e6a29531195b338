# ARLHAD's controls and six other methods on Stormfront, with MiniLM.
output_dir: outputs/runs/study # shared with offset.yml, which has RW and ARLHAD
jobs: 2
parameters:
  long_texts: cut # as in the papers
  dataset: stormfront
  evaluate_on: hatecheck
grid:
  seed: [0, 1, 2]
stages:
  - notebook: 08_peers
    grid:
      method: [arlhad-turns, arlhad-shuffled, arlhad-ce, ear]
  # These four get the training that suits our own method.
  - notebook: 08_peers
    parameters: {frozen_layers: 3, learning_rate: 2.5e-4, average: true}
    grid:
      method: [dfr, swap]
  - notebook: 08_peers # of 3, 6 and 20, this upweight had the best validation macro-F1 at seed 0
    parameters: {method: jtt, frozen_layers: 3, learning_rate: 2.5e-4, average: true, upweight: 3}
  - notebook: 08_peers # and of 0.001, 0.01 and 0.1, this step
    parameters: {method: groupdro, frozen_layers: 3, learning_rate: 2.5e-4, average: true, step: 0.1}
  - notebook: 08_peers
    parameters: {method: tfidf}
    grid:
      c: [1, 3, 10]
